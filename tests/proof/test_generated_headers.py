"""A header that is checked in may be only the default of one that the build writes."""

import pytest

from tests.kernels import CALLER, HELPER
from tests.proof.test_build_steps import site_in
from tests.proof.test_joined_callers import INCLUDE

# In pieces, or the proof of `samples/` would take this file for a generator.
WRITE, HEADER = ".write" + "_text", ".h"
KERNEL = CALLER.replace("load_tile(tile", "load_tile(place(tile) + kHop").replace("\n\n", f'\n{INCLUDE} "knobs.h"\n', 1)
KNOBS = "constexpr int kHop = 0;\n__device__ inline char* place(char* p) { return p; }\n"
SOLO = {"copy.cuh": HELPER, "k.cu": KERNEL, "knobs.h": KNOBS}
IN_A_CLUSTER = SOLO | {"k.cu": KERNEL.replace("void own", "void __cluster_dims__(2, 1, 1) own")}
GENERATOR = f"Path(argv[1]){WRITE}('__device__ inline char* place(char* p) {{ return %s(p); }}' % argv[2])\n"


def may_be_proved(files):
    return "nvcc's PTX can settle it" in site_in(files).advice


@pytest.mark.parametrize(
    ("name", "script", "is_harmless"),
    [
        ("Makefile", "k: k.cu knobs.h\n\tnvcc k.cu\n", True),
        ("Makefile", "k:\n\t$(GENERATE) $(PRESET) knobs.h\n", False),
        ("rules.mk", "knobs.h: preset\n\t$(GENERATE) $@\n", False),
        ("CMakeLists.txt", "add_executable(k k.cu\n  knobs.h)\n", True),
        ("CMakeLists.txt", "execute_process(COMMAND generate\n  knobs.h)\n", False),
        ("configure", "#!/bin/sh\ncog -r knobs.h\n", False),
        ("BUILD", 'cuda_library(hdrs = ["knobs.h"])\n', True),
        ("tune.cu", 'int main() { save("knobs.h"); }\n', False),
        ("make_knobs.py", "save('knobs.h')\n", False),
        ("tune.tcl", "set out [open knobs.h w]\n", False),
        ("tune.toml", 'out = "knobs.h"\n', False),
        ("README.md", "See `knobs.h` - it holds the sizes.\n", True),
        ("README.md", "Run `cog -r knobs.h` first.\n", False),
        ("log.txt", "knobs.h: 3 ms\n", True),
        ("preset.json", '{"kOther": 1}', True),
        ("preset.json", '{"kHop": 1}', False),
        ("preset.yaml", "kHop: 1\n", False),
        ("tools/generate.py", GENERATOR, False),
        ("tools/generate.py", GENERATOR.replace("argv[1]", "'other.h'").replace("place", "other"), True),
        ("tools/generate.py", f"assert 'other.h'\n{GENERATOR}".replace("argv[1]", f"stem + '{HEADER}'"), False),
    ],
)
def test_no_build_speaks_for_a_header_that_a_program_may_write(name, script, is_harmless):
    assert may_be_proved(IN_A_CLUSTER | {name: script}) == is_harmless


def test_a_readme_may_write_a_value_that_a_header_includes():
    files = IN_A_CLUSTER | {"knobs.h": KNOBS.replace(" 0;", f'\n{INCLUDE} "hop.txt"\n;'), "hop.txt": "0\n"}
    assert [may_be_proved(files | {"README.md": f"    echo 1 > {each}.txt\n"}) for each in ("a", "hop")] == [
        True,
        False,
    ]


def test_a_generated_header_may_call_any_function_of_its_unit():
    files = SOLO | {"k.cu": "__device__ char* far(char* p) { __cluster_barrier_wait(); return p; }\n" + KERNEL}
    programs = (files, SOLO | {"generate.py": GENERATOR}, files | {"generate.py": GENERATOR})
    assert [site_in(each).verdict for each in programs] == ["local", "local", "unproven"]


@pytest.mark.parametrize(("folder", "is_harmless"), [("tests", True), ("tools", False)])
def test_a_test_writes_no_header_of_another_folder(folder, is_harmless):
    files = {f"src/{name}": text for name, text in IN_A_CLUSTER.items()}
    assert may_be_proved(files | {f"{folder}/generate.py": GENERATOR}) == is_harmless


def test_a_header_that_cpp_writes_may_call_any_function_of_its_unit():
    files = SOLO | {"k.cu": "__device__ char* far(char* p) { __cluster_barrier_wait(); return p; }\n" + KERNEL}
    tools = (
        {"tune.cu": f'int main() {{ save("{each}.h", "__device__ int f() {{ %s }}"); }}'} for each in ("a", "knobs")
    )
    assert [site_in(files | each).verdict for each in tools] == ["local", "unproven"]
