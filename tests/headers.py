"""Flags that make nvcc four times as quick on a small kernel. `few_headers` in conftest.py gives them to every nvcc."""

import re
from pathlib import Path

_HEADER = Path(__file__).with_name("few_headers.h")
_NEEDS_MORE = re.compile(rb"#include <(?!cstdint>)|\bmin\(|\bcudaLaunch")

FEW_HEADERS = ("-D__CUDA_RUNTIME_H__", "-include", str(_HEADER))
# The variable of flags cannot hold a path with a blank in it.
AS_VARIABLES = {"NVCC_PREPEND_FLAGS": f"-D__CUDA_RUNTIME_H__ -include {_HEADER.name}", "CPATH": str(_HEADER.parent)}


def headers_for(files):
    """The flags, unless these files need more of the toolkit. They serve device code only."""
    return () if any(map(_NEEDS_MORE.search, files.values())) else FEW_HEADERS
