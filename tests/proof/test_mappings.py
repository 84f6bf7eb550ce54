"""Code that makes a peer's address counts wherever a build may take it from, whether or not a script is seen to."""

import pytest

from tests.kernels import CALLER, HELPER
from tests.proof.test_build_steps import KERNEL, OWN, site_in

MAPPED = "__cluster_map_shared_rank(p, 1)"
FAR = "__device__ inline void* place(char* p) { return RESULT; }\n"
SOLO = {"copy.cuh": HELPER, "k.cu": KERNEL, "place.h": OWN}
USER = {"far/user.cu": '#include "other.h"\n'}
FIELD = "{" + "header}"  # in pieces, or the proof of `samples/` would take this file for such a template
ELSEWHERE = {
    "a header": USER | {"far/other.h": FAR},
    "behind a helper": USER | {"far/other.h": FAR.replace("place", "step") + FAR.replace("RESULT", "step(p)")},
    "a macro": USER | {"far/other.h": "#define place(p) RESULT\n"},
    "a unit with no kernel": {"far/other.cu": FAR},
    "a string of C++": {"host.cpp": f'const char* prelude = R"({FAR})";\n'},
    "a string of Python": {"host.py": f'PRELUDE = """{FAR}"""\n'},
    "a template that includes any header": {
        "entry.cu.in": f'#include "{FIELD}"\n__global__ void entry(char* p) {{ CALL(RESULT); }}\n'
    },
}


@pytest.mark.parametrize("way", ELSEWHERE)
def test_a_mapping_that_no_include_leads_to(way):
    programs = ({name: text.replace("RESULT", each) for name, text in ELSEWHERE[way].items()} for each in ("p", MAPPED))
    assert [site_in(SOLO | each).verdict for each in programs] == ["local", "unproven"]


def test_one_under_a_name_that_the_kernel_does_not_call_changes_nothing():
    assert (
        site_in(SOLO | USER | {"far/other.h": FAR.replace("place", "step").replace("RESULT", MAPPED)}).verdict
        == "local"
    )


@pytest.mark.parametrize(
    "lost",
    [
        "char* all[] = {p, p}; all[kFar] = (char*)RESULT; p = all[0];",
        "char*& same = p; if (kFar) advance(same, RESULT);",
    ],
)
def test_no_build_settles_an_address_that_the_trace_lost_in_a_kernel_that_maps_one(lost):
    top = "constexpr int kFar = 1;\n__device__ void advance(char*&, void*);\n__global__ void __cluster_dims__(2, 1, 1)"
    kernel = CALLER.replace("__global__ void", top).replace("load_tile(tile", f"char* p = tile; {lost} load_tile(p")
    sites = [site_in({"copy.cuh": HELPER, "k.cu": kernel.replace("RESULT", each)}) for each in ("p", MAPPED)]
    assert ["PTX can settle it" in each.advice for each in sites] == [True, False]
