"""A script that edits a unit's text may make code of what is none as the file stands."""

import pytest

from tests.kernels import CALLER, HELPER, REMOTE_CALLER, whole
from tests.proof.test_build_steps import IN_A_CLUSTER, READ, site_in

SUFFIX = ".c" + "u"  # in pieces, or the proof of `samples/` would take this file for an editor
EDITORS = {
    "sed on a variable": {"Makefile": f"SRC = k{SUFFIX}\nall:\n\tsed -f pair.sed $(SRC) > all{SUFFIX}"},
    "sed in a pattern rule": {"Makefile": f"%.far{SUFFIX}: %{SUFFIX}\n\tsed -f pair.sed $< > $@"},
    "ed": {"build.sh": f"ed -s k{SUFFIX} < pair.ed"},
    "a process substitution": {"build.sh": f'text=$(<k{SUFFIX})\nnvcc -x {SUFFIX[1:]} <(echo "${{text/OFF/}}")'},
    "node": {"build.js": f'compile(load("k{SUFFIX}").replaceAll("//OFF", ""))'},
    "a JIT": {"jit.py": f'RawModule(open("k{SUFFIX}"){READ}.replace("//OFF", ""))'},
    "a README": {"README.md": f"For pairs: `sed -i -f pair.sed k{SUFFIX}`"},
}
LEFT_OUT = {
    "a comment": "//OFF STEP();",
    "a dead arm": "#if 0\nSTEP();\n#endif",
    "another chip's arm": "#if __CUDA_ARCH__ == 900\nSTEP();\n#endif",
}


def program(line):
    return {"copy.cuh": HELPER, f"k{SUFFIX}": CALLER.replace("  load_tile", f"{line}\n  load_tile")}


@pytest.mark.parametrize("place", LEFT_OUT)
@pytest.mark.parametrize("editor", EDITORS)
def test_a_construct_that_is_left_out_counts_once_a_script_edits_its_file(editor, place):
    unit = whole().replace("  load_tile", f"{LEFT_OUT[place]}\n  load_tile")
    harmless, paired = ({f"k{SUFFIX}": unit.replace("STEP", it)} for it in ("__syncthreads", "__cluster_barrier_wait"))
    programs = (paired, harmless | EDITORS[editor], paired | EDITORS[editor])
    assert [site_in(each).verdict for each in programs] == ["local", "local", "unproven"]


def test_a_sentence_in_a_comment_is_no_statement():
    assert site_in(program("// It has no __cluster_dims__ (see the launch).") | EDITORS["ed"]).verdict == "local"


def test_a_fragment_counts_beside_an_include_in_a_string():
    header = "#inc" + "lude <cstdio>"
    settings = f'{{"top": "{header}", "step": "STEP();"}}'
    steps = ({"steps.json": settings.replace("STEP", each)} for each in ("step", "__cluster_barrier_wait"))
    assert [site_in(program("") | EDITORS["ed"] | each).verdict for each in steps] == ["local", "unproven"]


@pytest.mark.parametrize(("name", "verdict"), [("report", "local"), ("vprintf", "unproven"), ("malloc", "unproven")])
def test_nvcc_calls_a_function_of_the_runtime_with_no_name(name, verdict):
    own = f"__device__ int {name}(const char*, void*) {{ __cluster_barrier_wait(); return 0; }}\n"
    assert site_in({"copy.cuh": HELPER, f"k{SUFFIX}": CALLER + own}).verdict == verdict


@pytest.mark.parametrize(
    "script",
    [
        {"build.sh": f"sed -i s/store_/load_/ pair{SUFFIX}"},
        {"CMakeLists.txt": f"file(READ pair{SUFFIX} TEXT)\nfile(WRITE made{SUFFIX} ${{CHANGED}})"},
    ],
)
def test_an_editor_may_make_the_name_of_the_copy_out_of_parts(script):
    pair = CALLER.replace("own(", "pair(").replace("load_tile(", "__cluster_barrier_wait(); store_tile(")
    files = {"copy.cuh": HELPER, "own.cu": CALLER, f"pair{SUFFIX}": pair}
    assert [site_in(each).verdict for each in (files, files | script)] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("caller", "command"),
    [
        (REMOTE_CALLER.replace("load_tile", "fetch"), "sed -i 's/fetch/load_tile/' far@"),
        (REMOTE_CALLER.replace("load_tile", "fetch"), "sed 's/fetch/load_tile/' far@ > made@"),
        (REMOTE_CALLER.replace("copy.cuh", "other.cuh"), "sed -i s/other/copy/ far@"),
    ],
)
def test_a_command_in_prose_may_make_a_caller(caller, command):
    files = program("") | {f"far{SUFFIX}": caller, "other.cuh": "__device__ inline void load_tile(...) {}\n"}
    readme = {"README.md": command.replace("@", SUFFIX)}
    assert [site_in(each).verdict == "local" for each in (files, files | readme)] == [True, False]


@pytest.mark.parametrize(
    "loop",
    [
        'for name in LISTED:\n    text = open(name)READ\n    open(name, "w").write(text.replace("near", "far"))',
        'for name in LISTED:\n    (file := open(name, "r+")).write(fileREAD.replace("near", "far"))',
        "for line in File" + 'Input(LISTED, inplace=True):\n    print(line.replace("near", "far"))',
    ],
)
def test_a_program_that_a_page_runs_may_edit_any_file_that_it_lists(loop):
    loop = loop.replace("READ", READ).replace("LISTED", "os.list" + 'dir("src")')
    pages = (f"Run `python3 {each}.py`." for each in ("other", "retarget"))
    sites = (site_in(IN_A_CLUSTER | {"retarget.py": loop, "README.md": each}) for each in pages)
    assert ["nvcc's PTX can settle it" in each.advice for each in sites] == [True, False]
