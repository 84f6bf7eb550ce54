"""Kernels that a program puts together from several texts. Each has a twin with no cluster, which is solo."""

import pytest

from tests.kernels import CALLER, HELPER, whole
from tests.proof.test_build_steps import site_in
from tests.proof.test_joined_callers import INCLUDE

LOADER = "struct Loader { static __device__ void go(void* a, void* b) { load_tile(a, a, (uint64_t*)b); } };\n"
STAGE = (
    "template <class Where> __global__ void run_on(void* a) { __shared__ char t[9]; Where::meet(); Loader::go(t, t); }"
)
SOLO = {
    "copy.cuh": f"{HELPER}{LOADER}{STAGE}\nstruct Here {{ static __device__ void meet() {{}} }};\n",
    "k.cu": CALLER + "template __global__ void run_on<Here>(void*);\n",
}
PRELUDE = f"PRELUDE = '{INCLUDE} \"copy.cuh\"'\n"
OTHER = {
    "pair.cuh": "struct Other { static __device__ void meet() { MEET(); } };\n",
    "ring.cu": f'{INCLUDE} "pair.cuh"\n__global__ void ring() {{ Other::meet(); }}\n',
}


def with_body(statements):
    return f'build(f"""__global__ void pair(char* a) {{{{ MEET(); {statements} }}}}""")\n'


PROGRAMS = {
    "a class's function": {"main.py": with_body("Loader::go(a, a);")},
    "an object": {"main.py": with_body("Loader loader; loader.go(a, a);")},
    "a function's address": {"main.py": with_body("auto go = load_tile; go(a, a, 0);")},
    "a class in a listing": {"README.md": "__global__ void pair(char* a) { MEET(); Loader::go(a, a); }\n"},
    "a computed name": {"main.py": with_body("load_{what}(a, a, 0);"), "prelude.py": PRELUDE},
    "a computed statement": {"main.py": with_body("{load('a')};"), "prelude.py": PRELUDE},
    "a computed include": {"main.py": with_body("load_{what}(a);"), "prelude.py": f"line = '{INCLUDE} ' + quoted\n"},
    "a snippet beside a helper": {
        "k.cu.j2": f'{INCLUDE} "copy.cuh"\n__global__ void pair(char* a) {{ {{% block step %}} load_tile(a, a, 0); }}',
        "parts/steps.txt": "__device__ int one() { return 1; }\nMEET();\n",
    },
    "a string in D": {"host.d": "auto code = `__global__ void pair(char* a) { MEET(); load_tile(a, a, 0); }`;"},
    "two pages that a build joins": {
        "one.md": "__device__ void meet() { MEET(); }\n",
        "two.md": "__global__ void pair(char* a) { meet(); load_tile(a, a, 0); }\n",
        "tangle.sh": "tangle *.md\nnvcc all\n",
    },
    "an argument from a list's header": {**OTHER, "main.py": "build('run_on<Other>', ['copy.cuh', 'pair.cuh'])\n"},
    "an argument from its own header": {**OTHER, "main.py": f"build('{INCLUDE} \"pair.cuh\"\\n run_on<Other>')\n"},
    "a call into a header named by its stem": {
        **OTHER,
        "main.py": "build('__global__ void pair(char* a) { Other::meet(); load_tile(a, a, 0); }', ['pair'])\n",
    },
}


@pytest.mark.parametrize("way", PROGRAMS)
def test_it_counts_with_all_that_it_may_be_given(way):
    def verdict(meet):
        return site_in(SOLO | {name: text.replace("MEET", meet) for name, text in PROGRAMS[way].items()}).verdict

    assert [verdict("__syncthreads"), verdict("__cluster_barrier_wait")] == ["local", "unproven"]


def test_a_kernel_that_no_text_can_give_the_header_does_not_count():
    assert (
        site_in(SOLO | {"main.py": with_body("{load};").replace("MEET", "__cluster_barrier_wait")}).verdict == "local"
    )


@pytest.mark.parametrize(("meet", "verdict"), [("__syncthreads", "local"), ("__cluster_barrier_wait", "unproven")])
def test_text_may_include_a_unit_too(meet, verdict):
    files = {
        "whole.cu": whole(),
        "head.py": f"HEAD = '__global__ void pair(char* a) {{ {meet}();'\n",
        "main.py": f"build('{INCLUDE} \"whole.cu\"' + HEAD + 'load_tile(a, a, 0); }}')\n",
    }
    assert site_in(files).verdict == verdict


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("CMakeLists.txt", 'set(PLACE "@(a, 1)")\nconfigure_file(pair.cu.in made)'),
        ("values.json", '{"place": "@(a, 1)"}'),
    ],
)
@pytest.mark.parametrize("callee", ["load_tile", "@COPY@"])
def test_a_build_file_may_fill_the_fields_of_a_template(name, settings, callee):
    template = (
        f'{INCLUDE} "@HEADER@.cuh"\n// From values.\n__global__ void pair(char* a) {{ {callee}(@PLACE@, a, 0); }}\n'
    )
    fillings = (settings.replace("@", each) for each in ("shifted", "__cluster_map_" + "shared_rank"))
    assert [site_in(SOLO | {"pair.cu.in": template, name: each}).verdict for each in fillings] == ["local", "unproven"]
