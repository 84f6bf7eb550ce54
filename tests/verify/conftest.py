"""Small kernels are compiled without most of the toolkit's headers."""

import pytest


@pytest.fixture(autouse=True)
def _few_headers(request):
    if "all_headers" not in request.fixturenames:
        request.getfixturevalue("few_headers")


@pytest.fixture
def all_headers():
    """For code that uses a library."""
