"""Builds that put other code into a unit than its `#include`s show. Each program is provable without its script."""

import pytest

from ptxfix import _limits
from tests.corpus import planned
from tests.kernels import CALLER, HELPER, REMOTE_CALLER

# In pieces, or the proof of `samples/` would take this file for a loader.
SUFFIX, READ = ".c" + "u", ".read" + "()"
OWN = "template <class T> __device__ T* place(T* p) { return p; }\n"
# An operator, since a function with the name of one in the unit would count with no script.
FAR = "__device__ inline void operator!(Pair) { __cluster_barrier_wait(); }\n"
KERNEL = CALLER.replace("load_tile(tile", "load_tile(place(tile)").replace("\n\n", '\n#include "place.h"\n', 1)
SOLO = {
    "near/copy.cuh": HELPER,
    "near/k.cu": KERNEL,
    "near/place.h": OWN,
    "far/place.h": '#include "../pair.h"\n',
    "far/user.cu": '#include "place.h"\n',
    "pair.h": FAR,
    "pair.cu": '#include "pair.h"\n',
    "whole.cu": FAR,
}
IN_A_CLUSTER = {
    "copy.cuh": HELPER,
    "k.cu": CALLER.replace("__global__ void", "template <bool Far>\n__global__ void __cluster_dims__(2, 1, 1)")
    + "void launch() { own<false><<<2, 32>>>(nullptr); }\n",
}


def site_in(files):
    (site,) = planned({name: text.encode() for name, text in files.items()}).sites
    return site


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("build.py", 'subprocess.run(["nvcc", "-include", str(ROOT / HEADER), "near/k.cu"])'),
        ("Makefile", "all:\n\tnvcc $(addprefix -include ,$(wildcard *.h)) near/k.cu"),
        ("build.sh", "nvcc -include $VARIANT.h near/k.cu"),
        ("build.sh", "nvcc -include \\\n  pair.h near/k.cu"),
        ("Makefile", "all:\n\tinstall -t near far/*"),
        ("Makefile", "all:\n\tnvcc -Xcompiler -includepair.h near/k.cu"),
        ("build.sh", "nvcc -ptx near/k.cu\nsed -i 's/^{/.reqnctapercluster 2 {/' k.ptx"),
        ("build.sh", "nvcc -Xcompiler -imacros,pair.h near/k.cu"),
        ("nvcc.options", "-O3\n-include pair.h\n"),
        ("CMakeLists.txt", "target_compile_options(k PRIVATE -include ${PRELUDE})"),
        ("build.sh", "cp -r near/* stage\ncp -r far/* stage"),
        ("build.py", 'for each in ("near", "far"):\n    shutil.copytree(each, "stage", dirs_exist_ok=True)'),
        ("Dockerfile", "COPY near /stage\nCOPY far /stage"),
        ("Makefile", "all:\n\tln -sfn $(VARIANT) arch"),
        ("README.md", "Build:\n\n    rsync -a far/ near/\n    nvcc near/k.cu"),
        ("Makefile", "FROM = $(VARIANT).h\nall:\n\tcat $(FROM) > near/place.h"),
        ("build.py", 'shutil.copy(f"{variant}.h", "near/place.h")'),
        ("Makefile", "all.cu: $(UNITS)\n\tcat $^ > $@"),
        ("build.py", f'open("all.cu", "w").writelines(map(text, glob.glob("**/*{SUFFIX}")))'),
        ("Makefile", "%.pair.cu: %.cu\n\tsed -f pair.sed $< > $@\n# It adds __cluster_barrier_wait()"),
    ],
)
def test_a_kernel_is_not_solo_if_a_script_may_bring_a_construct(name, script):
    assert [site_in(SOLO | each).verdict for each in ({}, {name: script})] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("Makefile", "-include $(DEPENDENCIES)\nall:\n\tnvcc near/k.cu"),
        ("Makefile", "ifdef TRACK\n  -include $(OBJECTS:.o=.d)\nendif"),
        ("README.md", "No `-include` flag is needed."),
        ("build.sh", "cp -r near/* stage"),
        ("tools/other/build.sh", "nvcc -include $VARIANT.h other.c"),
    ],
)
def test_a_script_that_cannot_bring_one_changes_nothing(name, script):
    assert site_in(SOLO | {name: script}).verdict == "local"


@pytest.mark.parametrize(("name", "guard"), [("place.h", "#pragma once\n"), ("twin.h", "#ifndef P\n#define P\n")])
def test_a_header_with_the_same_name_or_guard_counts_with_no_script(name, guard):
    def verdict(text):
        own, twin = (guard + each + "#endif\n" * ("#ifndef" in guard) for each in (OWN, text))
        return site_in(SOLO | {"near/place.h": own, f"more/{name}": twin, "more/u.cu": f'#include "{name}"'}).verdict

    assert [verdict(OWN), verdict(FAR)] == ["local", "unproven"]


MEET = "__cluster_barrier_wait();"
SPLICE = f'compile(open("near/k.cu"){READ}.replace("/**/", TEXT))'


@pytest.mark.parametrize(
    "files",
    [
        {"jit.py": "import hooks\n" + SPLICE.replace("TEXT", "hooks.STEP"), "hooks.py": 'STEP = "MEET"'},
        {"jit.py": SPLICE.replace("TEXT", f"open(argv[1]){READ}"), "step.inc": "MEET"},
        {"build.sh": 'sed -i "5r $1" near/k.cu', "step.inc": "MEET"},
    ],
)
def test_a_program_that_changes_a_files_text_may_put_in_any_fragment(files):
    programs = ({name: text.replace("MEET", each) for name, text in files.items()} for each in ("step();", MEET))
    assert [site_in(SOLO | each).verdict for each in programs] == ["local", "unproven"]


def test_its_header_may_be_put_in_the_place_of_a_namesake():
    files = {"near/copy.cuh": HELPER, "near/k.cu": CALLER, "far/k.cu": REMOTE_CALLER}
    files["far/copy.cuh"] = "__device__ inline void load_tile(void*, const void*, void*) {}\n"
    assert [site_in(files | each).verdict for each in ({}, {"build.sh": "cp near/* far"})] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("Makefile", "%.far.cu: %.cu\n\tsed s/false/true/ $< > $@"),
        ("Makefile", "%.ptx: %.cu\n\tpython3 tune.py $< $@"),
        ("CMakeLists.txt", "foreach(n k)\n  configure_file(${n}.cu ${n}.cu)\nendforeach()"),
        ("Makefile", "all:\n\tpython3 write.py > instances.cu"),
        ("tune.py", 'Path("tuned.cu").write_text(text.replace("false", "true"))'),
        ("README.md", "    cat > mine.cu <<EOF\n    ...\n    EOF\n    nvcc mine.cu"),
        ("tune.sh", "python3 -c 'import tune' k.cu"),
        ("tune.sh", 'text=$(<k.cu)\necho "${text/false/true}" | nvcc -x c' + "u -"),
        ("Makefile", "all:\n\tsed -i s/false/true/ k.cu\nprobe:\n\techo '__global__ void probe() {}'"),
        ("recipe", "#define A\necho 'template __global__ void own<true>(void*);' >> k.cu\nnvcc -c k.cu"),
        ("README.md", "For pairs: `sed -i s/false/true/ k.cu && make`"),
        ("README.md", "    sed -i s/false/true/ \\\n      k.cu"),
        ("README.md", f"    sed -i s/false/true/ *{SUFFIX}"),
        ("tune.sh", "grep -rl false . | xargs sed -i s/false/true/"),
        ("tune.sh", "ex -sc %s/false/true/ -cx k.cu"),
        ("README.md", "`make EXTRA=-funsigned" + "-char`"),
        ("guide.md", "    own<true><<<2, 32>>>(source);"),
        ("jit.cpp", "int main(int, char** v) { nvrtcCreateProgram(&program, v[1], 0, 0, 0, 0); }"),
    ],
)
def test_no_build_speaks_for_a_unit_that_a_script_may_write(name, script):
    advice = [site_in(IN_A_CLUSTER | each).advice for each in ({}, {name: script})]
    assert ["nvcc's PTX can settle it" in each for each in advice] == [True, False]


@pytest.mark.parametrize("line", ["#include <cuda_fp16.h>", "#define __CUDA_NO_HALF_CONVERSIONS__"])
def test_no_build_speaks_for_a_switch_of_the_toolkits_headers(line):
    units = ({"k.cu": top + IN_A_CLUSTER["k.cu"]} for top in (f"{line}\n", f"#ifdef PAIRED\n{line}\n#endif\n"))
    assert ["nvcc's PTX can settle it" in site_in(IN_A_CLUSTER | each).advice for each in units] == [True, False]


def test_no_build_speaks_for_an_include_guard_that_a_readme_sets():
    header = "#ifndef SINGLE_H\n#define SINGLE_H\ntemplate <> constexpr int kSkip<char> = 0;\n#endif\n"
    kernel = IN_A_CLUSTER["k.cu"].replace("(tile,", "(tile + kSkip<char>,")
    files = IN_A_CLUSTER | {"single.h": header}
    files["k.cu"] = 'template <class T> constexpr int kSkip = 16;\n#include "single.h"\n' + kernel
    advice = [site_in(files | each).advice for each in ({}, {"README.md": "`make EXTRA=-DSINGLE_H`"})]
    assert ["nvcc's PTX can settle it" in each for each in advice] == [True, False]


def test_no_build_speaks_for_included_data_that_a_script_names():
    files = IN_A_CLUSTER | {"k.cu": 'int rank =\n#include "rank.txt"\n;\n' + IN_A_CLUSTER["k.cu"], "rank.txt": "0"}
    advice = [site_in(files | each).advice for each in ({}, {"Makefile": "all:\n\techo 1 > rank.txt"})]
    assert ["nvcc's PTX can settle it" in each for each in advice] == [True, False]


def test_no_build_speaks_for_a_header_that_its_own_tool_may_write():
    files = IN_A_CLUSTER | {"probe.cpp": 'int main(int, char** names) { fopen(names[1], "w"); }'}
    advice = [site_in(files | each).advice for each in ({}, {"Makefile": "all: probe\n\t./probe $(HEADER)"})]
    assert ["nvcc's PTX can settle it" in each for each in advice] == [True, False]


def test_no_build_speaks_for_code_that_was_not_all_read(monkeypatch):
    others = {f"{each}.cu": "" for each in "ab"}
    files = IN_A_CLUSTER | others | {"CMakeLists.txt": "set(CMAKE_UNITY" + "_BUILD ON)"}
    assert "nvcc's PTX can settle it" in site_in(files).advice
    monkeypatch.setattr(_limits, "SPARE_FILES", 1)
    assert "any of over 1 files" in site_in(files).reason


@pytest.mark.parametrize(
    ("name", "text", "verdict"),
    [
        ("guide.md", f"```cuda\n{CALLER}```", "local"),
        ("guide.md", f"```cuda\n{REMOTE_CALLER}```", "unproven"),
        ("guide.dox", f"@code\n{REMOTE_CALLER}@endcode", "unproven"),
        ("pair.cuf", "attributes(global) subroutine pair()\ncall LOAD_TILE(a, b, c)", "local"),
        ("pair.cuf", "attributes(global) CLUSTER_DIMS(2, 1, 1) subroutine pair()\ncall LOAD_TILE(a, b, c)", "unproven"),
    ],
)
def test_a_caller_in_prose_or_fortran_counts_if_it_has_a_cluster(name, text, verdict):
    assert site_in({"copy.cuh": HELPER, "k.cu": CALLER, name: text}).verdict == verdict


@pytest.mark.parametrize("flag", ["-DOLD=NEW", "--define-macro OLD=NEW", "-DNDEBUG,OLD=NEW", "RENAME=OLD=NEW"])
def test_no_build_speaks_for_a_function_that_a_readme_renames(flag):
    places = "".join(f"__device__ inline char* {each}(char* p) {{ return p; }}\n" for each in ("here", "there"))
    unit = places + IN_A_CLUSTER["k.cu"].replace("load_tile(tile", "load_tile(here(tile)")
    readmes = (f"`make {flag}`".replace("OLD", each).replace("NEW", "there") for each in ("other", "here"))
    advice = [site_in(IN_A_CLUSTER | {"k.cu": unit, "README.md": each}).advice for each in readmes]
    assert ["nvcc's PTX can settle it" in each for each in advice] == [True, False]


@pytest.mark.parametrize("flag", ["-D NAME=2", "--define-macro NAME=2", "-DNDEBUG,NAME=2", "-D \\\n  NAME=2"])
def test_each_spelling_of_a_definition_is_read(flag):
    unit = IN_A_CLUSTER["k.cu"].replace("tile[1024]", "tile[1024 * STAGES]")
    readmes = (f"    nvcc {flag} k.cu".replace("NAME", each) for each in ("OTHER", "STAGES"))
    advice = [site_in(IN_A_CLUSTER | {"k.cu": unit, "README.md": each}).advice for each in readmes]
    assert ["nvcc's PTX can settle it" in each for each in advice] == [True, False]


def test_a_group_of_any_kind_may_be_a_cluster():
    meet = "__device__ void meet(const cg::KIND& group) { group.sync(); }\n"
    unit = meet + CALLER.replace("  load_tile", "  meet(cg::this_thread_block());\n  load_tile")
    units = (unit.replace("KIND", each) for each in ("thread_block", "thread_group"))
    assert [site_in({"copy.cuh": HELPER, "k.cu": each}).verdict for each in units] == ["local", "unproven"]


def test_a_tile_whose_size_is_given_at_run_time_is_such_a_group():
    tiles = ("cg::tiled_partition<32>(block)", "cg::tiled_partition(block, 32)")
    units = (CALLER.replace("  load_tile", f"  {each}.sync();\n  load_tile") for each in tiles)
    assert [site_in({"copy.cuh": HELPER, "k.cu": each}).verdict for each in units] == ["local", "unproven"]


def test_no_build_speaks_for_a_constant_that_a_readme_sets():
    unit = "constexpr int kFar = 0;\n" + IN_A_CLUSTER["k.cu"].replace("load_tile(tile", "load_tile(tile + kFar")
    readmes = (f"Set `{each} = 1`, and build again." for each in ("kOther", "kFar"))
    advice = [site_in(IN_A_CLUSTER | {"k.cu": unit, "README.md": each}).advice for each in readmes]
    assert ["nvcc's PTX can settle it" in each for each in advice] == [True, False]


def test_no_build_speaks_for_a_name_that_a_librarys_macro_pastes():
    calls = ("load_tile(tile, src, &ready);", "THRUST_PP_CAT2(load_, tile)(tile, src, &ready);")
    units = (IN_A_CLUSTER["k.cu"].replace("  load_tile", f"  {each}\n  load_tile") for each in calls)
    advice = [site_in(IN_A_CLUSTER | {"k.cu": each}).advice for each in units]
    assert ["nvcc's PTX can settle it" in each for each in advice] == [True, False]


def test_no_build_speaks_for_a_header_that_another_language_takes_in():
    files = {"copy.cuh": HELPER, "ring.cuh": IN_A_CLUSTER["k.cu"], "k.cu": '#include "ring.cuh"\n'}
    modules = ({"ext.pyx": f'cdef extern from "{each}.cuh":\n    pass\n'} for each in ("other", "ring"))
    assert ["nvcc's PTX can settle it" in site_in(files | each).advice for each in modules] == [True, False]


@pytest.mark.parametrize(
    "code",
    [
        "template <class T> __device__ T* find_if(Policy, T* p) {\n@\n  p += 1;\n#endif\n  return p;\n}",
        "@\nenum class Way { kFar = 1 };\n#else\nenum class Way { kFar };\n#endif\nusing enum Way;",
        "struct Way { friend constexpr int far() {\n@\nreturn 1;\n#endif\nreturn 0; } };",
        "int main() {\n@\n  auto job = std::make_unique<Job<true>>();\n#endif\n}",
        "template <bool F> requires requires { F; } void go() { own<F><<<2, 32>>>(0); }\n"
        "int main() {\n@\n  go<true>();\n#endif\n}",
    ],
)
def test_no_build_speaks_for_a_switch_anywhere_in_the_unit(code):
    units = (IN_A_CLUSTER["k.cu"] + code.replace("@", each) + "\n" for each in ("#if 1", "#ifdef FAR"))
    advice = [site_in(IN_A_CLUSTER | {"k.cu": each}).advice for each in units]
    assert ["nvcc's PTX can settle it" in each for each in advice] == [True, False]


def test_no_build_speaks_for_a_switch_that_a_macro_tests():
    top = "#define QUOTED(x) #x\n#define IS_SET(x) (QUOTED(x)[0] == '1')\n"
    launches = (f"constexpr bool is_far = {each}; own<is_far>" for each in ("0", "IS_SET(FAR)"))
    units = (top + IN_A_CLUSTER["k.cu"].replace("own<false>", each) for each in launches)
    advice = [site_in(IN_A_CLUSTER | {"k.cu": each}).advice for each in units]
    assert ["nvcc's PTX can settle it" in each for each in advice] == [True, False]


def test_no_build_speaks_for_a_namespace_that_a_readme_merges_with_another():
    unit = "namespace near1 { using Tag = int; }\nnamespace far2 { using Other = int; }\n" + IN_A_CLUSTER["k.cu"]
    advice = [site_in(IN_A_CLUSTER | {"k.cu": unit, "README.md": f"-Dfar2={each}"}).advice for each in ("on", "near1")]
    assert ["nvcc's PTX can settle it" in each for each in advice] == [True, False]


def test_a_test_for_the_language_is_no_switch():
    unit = '#ifdef __cplusplus\nextern "C" void start();\n#endif\n' + IN_A_CLUSTER["k.cu"]
    assert "nvcc's PTX can settle it" in site_in(IN_A_CLUSTER | {"k.cu": unit}).advice


@pytest.mark.parametrize("age", ["", "// as of the last build\n"])
@pytest.mark.parametrize(("caller", "is_local"), [(CALLER, True), (REMOTE_CALLER, False)])
def test_the_callers_of_a_staged_header_count_for_its_original(age, caller, is_local):
    files = {"src/copy.cuh": HELPER, "src/own.cu": CALLER, "kept/my/copy.cuh": HELPER + age}
    files["app/other.cu"] = caller.replace('"copy.cuh"', "<my/copy.cuh>")
    assert (verdicts_of("src/copy.cuh", files) == ["local"]) is is_local


def verdicts_of(path, files):
    return [
        each.verdict
        for each in planned({name: text.encode() for name, text in files.items()}).sites
        if each.span.path == path
    ]


@pytest.mark.parametrize(("folder", "verdict"), [("build", "unproven"), ("other", "local")])
def test_a_header_that_a_build_left_may_be_made_of_any(folder, verdict):
    files = {"src/copy.cuh": HELPER, "src/own.cu": CALLER, f"{folder}/all.cuh": HELPER}
    files["app/far.cu"] = REMOTE_CALLER.replace("copy.cuh", "all.cuh")
    assert verdicts_of("src/copy.cuh", files) == [verdict]


def test_git_tells_what_a_build_left(project):
    files = {"src/copy.cuh": HELPER, "src/own.cu": CALLER, "made/all.cuh": HELPER, ".gitignore": "made/\n"}
    files["app/far.cu"] = REMOTE_CALLER.replace("copy.cuh", "all.cuh")
    assert project(files).verdicts("--compile", "none") == ["unproven"]


@pytest.mark.parametrize(("origin", "verdict"), [("src/*", "unproven"), ("notes", "local")])
def test_a_header_that_a_script_makes_of_others_may_rename_their_functions(origin, verdict):
    far = REMOTE_CALLER.replace("copy.cuh", "all.cuh").replace("load_tile", "my_load")
    files = {"src/copy.cuh": HELPER, "src/own.cu": CALLER, "app/far.cu": far}
    files["app/Makefile"] = f"all.cuh: $(wildcard ../{origin})\n\tse" + "d s/load_tile/my_load/ $^ > $@\n"
    assert verdicts_of("src/copy.cuh", files) == [verdict]
