"""What is read from each kind of build file, and which configurations it makes. No compiler runs here."""

import pytest

from ptxfix._build.options import BuildOptions
from ptxfix._build.project import Project
from ptxfix._build.tree import Places
from ptxfix._git.tracked import Tracked
from ptxfix._model import Options

DOUBLING = "".join(f"V{n + 1} = $(V{n})$(V{n})\n" for n in range(60))
WORDS = {"A", "B", "C", "N", "USE_", "PEER"}


@pytest.fixture
def configurations(project, tmp_path):
    def read(files, defines=()):
        root = project({"src/k.cu": "", "inc/a.h": "", **files}, git=False).root
        places, options = Places(tmp_path / "scratch", root), Options((root,), defines=defines)
        return Project(places, Tracked(root), options, BuildOptions()).configurations(root / "src/k.cu", WORDS)

    return read


@pytest.mark.parametrize(
    ("command", "is_linked"),
    [
        ("set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)", True),
        ("set_target_properties(k PROPERTIES CUDA_SEPARABLE_COMPILATION TRUE)", True),
        ("set(CMAKE_CUDA_SEPARABLE_COMPILATION OFF)", False),
    ],
)
def test_cmakes_separable_compilation_is_rdc(configurations, command, is_linked):
    (found,) = configurations({"CMakeLists.txt": command}).known
    assert ("-rdc=true" in found.flags.switches) == is_linked


def macros(found):
    return [" ".join(sorted(filter(None, each.flags.macros.values()))) for each in found.known]


@pytest.mark.parametrize(
    "files",
    [
        {"Makefile": "N = 4 # four\nFLAGS += -std=c++20 \\\n  -I inc -DN=$(N)\nk:\n\tnvcc $(FLAGS) src/k.cu\n"},
        {"Makefile": "\ufeffFLAGS = -std=c++20 -Iinc -DN=4\r\n".encode("utf-16")},
        {
            "src/Makefile": "SIZE := 4\ninclude ../make/common.mk\n",
            "make/common.mk": "HERE := $(dir $(lastword $(MAKEFILE_LIST)))\nTOP := $(abspath $(HERE)/..)\n"
            "FLAGS += --std c++20 -I${TOP}/inc -DN=$(SIZE)\n",
        },
        {
            "CMakeLists.txt": 'project(p)\nset(CMAKE_CUDA_STANDARD 20) # -DA\nset(SIZE 4 CACHE STRING "a size")\n',
            "src/CMakeLists.txt": "INCLUDE_DIRECTORIES(\n $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/inc>)\n"
            "target_compile_definitions(k PRIVATE N=${SIZE})\n",
        },
        {
            "CMakeLists.txt": "include(Flags)\ninclude_directories(inc)\ntarget_compile_features(k PUBLIC cxx_std_20)",
            "cmake/Flags.cmake": 'set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} -O3 -DN=4")',
        },
        {
            "setup.py": "here = os.path.dirname(os.path.abspath(__file__))\nsize = 4\nif __name__ == '__main__':\n"
            "  Extension(include_dirs=[os.path.join(here, 'inc')], args={'nvcc': ['-std=c++20', f'-DN={size}']})\n"
        },
        {"setup.py": "E(include_dirs=[Path(__file__).parent / 'inc'], define_macros=[('N', 4)], a=['-std=c++20'])"},
        {"build.sh": "nvcc -std=c++20 -Iinc -D N=4 src/*.cu\n"},
        {"meson.build": "executable('k', 'src/k.cu', cuda_args: ['-DN=4', '-Iinc', '-std=c++20'])\n"},
    ],
)
def test_the_plain_flags_of_a_build_file_come_first(configurations, files):
    found = configurations(files)
    first = found.known[0]
    assert (macros(found), found.doubt) == (["N=4", ""], "")
    assert ([each.name for each in first.flags.include_dirs], first.standards[0]) == (["inc"], "c++20")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"Makefile": "a:\n\tnvcc -DN=1\nb:\n\tnvcc -DN=2 -DA\n"}, {"N=1", "A N=2"}),
        ({"Makefile": "ifdef X\nF = -DA\nelse ifeq ($(Y),1)\nF = -DB\nelse\nF = -DC\nendif\n"}, {"A", "B", "C"}),
        ({"Makefile": "S ?= 1\nifdef X\nS = 2\nendif\nF = -DN=$(S)\n"}, {"N=1", "N=2"}),
        ({"Makefile": "F = $(if $(X),-DA,-DB)\n"}, {"A", "B", "A B"}),
        ({"Makefile": "L = A B\nF = $(addprefix -D,$(L))\n"}, {"A", "B", "A B"}),
        ({"Makefile": "F = -DUSE_PEER\n"}, {"USE_PEER"}),
        ({"Makefile": "k:\n\tnvcc -Xcompiler -DA,-DB\n"}, {"A B"}),
        ({"tools/Makefile": "k:\n\tnvcc -DA ../src/k.cu\n"}, {"A"}),
        ({"tools/all.sh": "for n in 1 2; do nvcc -DN=$n ../src/k.cu; done\n"}, {"N=1", "N=2"}),
        ({"tools/load.py": "load(['src/k.cu'], flags=['-DA'] if pair else ['-DB'])\n"}, {"A", "B"}),
        ({"setup.py": "for n in (1, 2):\n  m.append(E(args=['-DN=' + str(n)]))\n"}, {"N=1", "N=2"}),
        ({"setup.py": "define_macros = []\nif x:\n  define_macros.append(('A', None))\n"}, {"A"}),
        ({"BUILD": "cuda_library(srcs=['k.cu'], local_defines=['N=1'])\n"}, {"N=1"}),
        ({"CMakeLists.txt": "if(X)\nadd_definitions(-DA)\nelse()\nadd_compile_definitions(B)\nendif()"}, {"A", "B"}),
        (
            {"CMakeLists.txt": "foreach(n 1 2)\ntarget_compile_definitions(k PUBLIC N=${n})\nendforeach()"},
            {"N=1", "N=2"},
        ),
        ({"CMakeLists.txt": "target_compile_definitions(k PUBLIC $<$<BOOL:${X}>:A>)"}, {"A"}),
        ({"CMakeLists.txt": "target_compile_options(k PUBLIC $<$<COMPILE_LANGUAGE:CUDA>:-DA -DB>)"}, {"A", "B", "A B"}),
        ({"CMakeLists.txt": 'set_source_files_properties(k.cu PROPERTIES COMPILE_DEFINITIONS "A;N=1")'}, {"A N=1"}),
    ],
)
def test_each_value_that_a_build_file_gives_a_macro_is_a_configuration(configurations, files, expected):
    found = configurations(files)
    assert (set(macros(found)), found.doubt) == ({"", *expected}, "")


def test_the_arm_that_the_makefile_takes_comes_first(configurations):
    common = "ifeq ($(GPU),old)\nF += -DA\nelse ifeq ($(GPU),new)\nF += -DB\nelse\nF += -DC\nendif\n"
    found = configurations({"src/Makefile": "GPU := new\ninclude ../common.mk\n", "common.mk": "GPU ?= no\n" + common})
    assert macros(found)[0] == "B"
    assert [each.is_overridden for each in found.known] == [False, True, True, True]


def test_a_macro_that_the_unit_never_names_or_the_user_gives_does_not_vary(configurations):
    found = configurations({"Makefile": "a:\n\tnvcc -DOTHER -DN=1\nb:\n\tnvcc -DN=$(shell date)\n"}, defines=("N=3",))
    assert (macros(found), found.doubt) == (["N=3 OTHER"], "")


def test_a_macro_that_the_toolkits_headers_may_read_varies(configurations):
    makefile = "ifdef TORCH\nFLAGS += -D" + "_SHORT_HALVES\nendif\nk:\n\tnvcc $(FLAGS) src/k.cu\n"
    assert sorted(macros(configurations({"Makefile": makefile}))) == ["", "_SHORT_HALVES"]


def test_a_header_that_one_rule_includes_first_makes_a_configuration(configurations):
    found = configurations({"Makefile": "ifdef X\nF = -include inc/a.h\nendif\n"})
    assert [[path.name for path in each.flags.prefixes] for each in found.known] == [[], ["a.h"]]


@pytest.mark.parametrize(
    ("files", "doubt"),
    [
        ({"Makefile": "F = -DN=$(shell nproc)\n"}, "compute the value of N"),
        ({"Makefile": "F = -DN=$(FROM_THE_USER)\n"}, "compute the value of N"),
        ({"Makefile": "F = $(foreach d,$(L),-D$(d))\n"}, "compute the name"),
        ({"CMakeLists.txt": "math(EXPR S 1+1)\nadd_definitions(-DN=${S})"}, "compute the value of N"),
        ({"CMakeLists.txt": "set(S 1)\nmath(EXPR S 1+1)\nadd_definitions(-DN=${S})"}, "compute the value of N"),
        ({"setup.py": "a = ['-DN={}'.format(size())]"}, "compute the value of N"),
        ({"setup.py": "n = 1\nn *= 2\na = ['-DN=%d' % n]"}, "compute the value of N"),
        ({"setup.py": "n = 1\nn *= 2\na = [f'-DN={n}']"}, "compute the value of N"),
        ({"setup.py": "m = [('A', None)]\nE(define_macros=m)\n"}, "compute the name"),
        ({"Makefile": "k:\n\tnvcc --compiler-options=-O2,-DA k.cu `echo x,-DB`\n"}, "compute the value of B"),
        ({"setup.py": "def broken(:"}, "compute the name"),
        ({"Makefile": "A = $(B) $(B)\nB = $(A)$(A)\nF = -DN=$(A)\n"}, "compute the value of N"),
        ({"Makefile": "V0 = 1\n" + DOUBLING + "F = -DN=$(V60)\n"}, "compute the value of N"),
        ({"Makefile": "include a\0b\n"}, "compute the name"),
        ({"Makefile": "".join(f"r{n}:\n\tnvcc -DN={n}\n" for n in range(20))}, "over 16 configurations"),
    ],
)
def test_flags_that_cannot_be_read_plainly_are_a_doubt(configurations, files, doubt):
    assert doubt in configurations(files).doubt
