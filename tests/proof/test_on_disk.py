"""Callers and headers that only the files on a disk show."""

import pytest

from tests.kernels import CALLER, LOCAL, REMOTE_CALLER

MEETS = CALLER.replace("load_tile(tile", "meet();\n  load_tile(tile").replace("\n\n", '\n#include "meet.cuh"\n', 1)
ALONE = "__device__ inline void meet() { __syncthreads(); }\n"
# An operator, since a second `meet` would count wherever it lay.
TOGETHER = "__device__ inline void operator!(Pair) { __cluster_barrier_arrive(); __cluster_barrier_wait(); }\n"


@pytest.mark.parametrize("script", ["Makefile", "README.md"])
@pytest.mark.parametrize("name", ["pair.out", "own.cu.orig", "NOTICE"])
def test_a_file_that_is_built_as_cuda_is_read_whatever_its_name(project, script, name):
    assert project({**LOCAL, name: REMOTE_CALLER, script: f"all:\n\tnvcc -x cu {name}\n"}).verdicts() == ["remote"]


@pytest.mark.parametrize(
    ("name", "script", "text"),
    [
        ("pair.map", "CMakeLists.txt", "set_source_files_properties(\n  pair.map\n  PROPERTIES LANGUAGE CUDA)\n"),
        ("doc/pair.po", "build.sh", "cat doc/*.po > pair.cu\n"),
        ("__pycache__/pair.cc", "build.sh", "nvcc -I. -x cu ./__pycache__/pair.cc\n"),
    ],
)
def test_a_unit_that_a_build_names_is_read_wherever_it_lies(project, name, script, text):
    assert project({**LOCAL, name: REMOTE_CALLER, script: text}, git=False).verdicts() == ["remote"]


@pytest.mark.parametrize(
    "name", ["web/node_modules/addon/pair.cu", "node_modules/addon/pair.cuh", "__pycache__/pair.cu", "env/src/pair.cu"]
)
def test_cuda_in_a_tools_folder_is_read(project, name):
    assert project({**LOCAL, "env/conda-meta/history": "", name: REMOTE_CALLER}, git=False).verdicts() == ["remote"]


@pytest.mark.parametrize("name", ["runs/best.log", "pair.cu.orig", "kernels.db", "kernels.pickle"])
@pytest.mark.parametrize(("kernel", "verdict"), [(CALLER, "local"), (REMOTE_CALLER, "unproven")])
def test_a_cluster_kernel_counts_in_a_file_that_is_no_code(project, name, kernel, verdict):
    assert project({**LOCAL, name: f"\0\1{kernel}\0"}).verdicts() == [verdict]


@pytest.mark.parametrize("name", ["own.cu.orig", "own.cu~", "own.cu.rej", "pair.o"])
def test_a_backup_or_an_object_is_no_part_of_the_program(project, name):
    assert project({**LOCAL, name: REMOTE_CALLER}).verdicts() == ["local"]


@pytest.mark.parametrize(
    ("units", "verdict"), [("src/**/*.cu", "local"), ("env/**/*.cu", "remote"), ("$PLUGIN/pair.cu", "remote")]
)
def test_an_installed_unit_is_read_if_a_script_leads_to_it(project, units, verdict):
    installed = {"env/pyvenv.cfg": "", "env/lib/site-packages/plugin/pair.cu": REMOTE_CALLER}
    assert project(LOCAL | installed | {"build.sh": f"nvcc {units}"}, git=False).verdicts() == [verdict]


def test_a_unit_beside_a_conda_environment_is_read(project):
    files = {**LOCAL, "gpu/conda-meta/history": "", "gpu/pair.cu": REMOTE_CALLER}
    assert project(files, git=False).verdicts() == ["remote"]


def test_a_unit_with_a_nul_is_not_passed_over(project):
    files = {**LOCAL, "pair.src": "// \0\n" + REMOTE_CALLER, "build.sh": "nvcc -x cu pair.src\n"}
    assert project(files).verdicts() == ["unproven"]


@pytest.mark.parametrize("name", ["node_modules/addon/pair.cu", "RECORDS.kernel"])
def test_what_a_project_commits_is_read(project, name):
    assert project({**LOCAL, name: REMOTE_CALLER}).verdicts() != ["local"]


@pytest.mark.parametrize("name", ["pair.lib", "pair.lock", "pair.map"])
def test_a_file_that_a_script_names_is_read_whatever_its_suffix(project, name):
    files = {**LOCAL, name: REMOTE_CALLER}
    assert project(files | {"build.sh": f"UNIT={name}\nnvcc $FLAGS $UNIT\n"}).verdicts() == ["remote"]


def test_a_linked_unit_reads_the_headers_beside_the_link(project):
    others = {"pair/meet.cuh": '#include "t.cuh"\n', "pair/t.cuh": TOGETHER, "pair/other.cu": '#include "meet.cuh"\n'}
    made = project({**LOCAL, "own.cu": MEETS, "meet.cuh": ALONE, **others})
    assert made.verdicts() == ["local"]
    (made.root / "pair/own.cu").symlink_to("../own.cu")
    assert made.verdicts() == ["unproven"]


def test_an_include_may_lead_through_a_link_of_its_name(project):
    others = {"pair/together.cuh": TOGETHER, "pair/other.cu": '#include "together.cuh"\n'}
    made = project({**LOCAL, "own.cu": MEETS, "alone/meet.cuh": ALONE, **others})
    assert made.verdicts() == ["local"]
    (made.root / "pair/meet.cuh").symlink_to("together.cuh")
    assert made.verdicts() == ["unproven"]


def test_a_linked_unit_searches_the_include_path_for_what_is_not_beside_the_link(project):
    others = {"pair/include/meet.cuh": '#include "t.cuh"\n', "pair/include/t.cuh": TOGETHER}
    others["pair/other.cu"] = '#include "include/meet.cuh"\n'
    made = project({**LOCAL, "own.cu": MEETS, "meet.cuh": ALONE, **others})
    assert made.verdicts() == ["local"]
    (made.root / "pair/own.cu").symlink_to("../own.cu")
    assert made.verdicts() == ["unproven"]


@pytest.mark.parametrize(
    "makefile",
    [
        "all:\n\tnvcc -x cu kernel.cuh\n",
        "FLAGS = -x c" + "u\nkernel.o: kernel.cuh\n\tnvcc $(FLAGS) -c $<\n",
        "%.o: %.cuh\n\tnvcc -x c" + "u -c $<\n",
        "UNITS = *.c" + "uh\nrun([NVCC, '--x=c" + "u', each])\n",
        None,
    ],
)
def test_no_unit_speaks_for_a_header_that_is_also_compiled_by_itself(project, makefile):
    kernel = CALLER.replace("void own", "void __cluster_dims__(2, 1, 1) own")
    made = project({**LOCAL, "kernel.cuh": kernel, "own.cu": '#include "kernel.cuh"\n'})

    def may_be_proved():
        return "nvcc's PTX can settle it" in (made.check("--compile", "none")["sites"][0]["advice"] or "")

    assert may_be_proved()
    if makefile:
        made.write({"Makefile": makefile})
    else:
        (made.root / "alone.cu").symlink_to("kernel.cuh")
    assert not may_be_proved()


@pytest.mark.parametrize(("command", "verdict"), [("rm *.orig", "local"), ("nvcc -x cu *.orig", "remote")])
def test_a_backup_counts_where_a_wildcard_may_give_it_to_the_compiler(project, command, verdict):
    assert project({**LOCAL, "own.cu.orig": REMOTE_CALLER, "build.sh": command}).verdicts() == [verdict]


@pytest.mark.parametrize("script", ["unit=NOTICE.md\nnvcc -x c" + "u $unit\n", "nvcc -x c" + "u NOT*\n"])
def test_a_variable_or_a_wildcard_may_give_the_file_that_is_built_as_cuda(project, script):
    assert project({**LOCAL, "NOTICE.md": REMOTE_CALLER, "build.sh": script}).verdicts() == ["remote"]


@pytest.mark.parametrize(
    "patch", ["6a7\n> __cluster_barrier_wait();\n", "--- a/old\n+++ b/new\n@@ -6,0 +7 @@\n+__cluster_barrier_wait();\n"]
)
def test_a_command_may_give_a_patch_its_file(project, patch):
    files = {**LOCAL, "pair.diff": patch}
    assert project(files, name="unbuilt").verdicts() == ["local"]
    assert project({**files, "README.md": "    patch own.cu pair.diff\n"}).verdicts() == ["unproven"]


def test_a_backup_counts_where_prose_names_it(project):
    files = {**LOCAL, "own.cu": MEETS, "meet.cuh": ALONE, "meet.cuh.bak": TOGETHER}
    assert project(files, name="unbuilt").verdicts() == ["local"]
    assert project({**files, "README.md": "    cp meet.cuh.bak meet.cuh\n"}).verdicts() == ["unproven"]


@pytest.mark.parametrize(("mark", "verdict"), [("crt/host_config.h", "local"), ("other.h", "unproven")])
def test_the_toolkits_own_include_directory_changes_no_verdict(project, mark, verdict):
    installed = project({mark: "", "cuda_runtime.h": TOGETHER}, git=False, name="installed")
    made = project(LOCAL | {"own.cu": f"#include <cuda_runtime.h>\n{CALLER}"})
    assert [each["verdict"] for each in made.check("--compile", "none", "-I", str(installed.root))["sites"]] == [
        verdict
    ]


@pytest.mark.parametrize(("flags", "verdict"), [("", "local"), ("-Ienv/lib/site-packages", "remote")])
def test_an_installed_header_is_read_if_a_script_searches_its_environment(project, flags, verdict):
    installed = {"env/pyvenv.cfg": "", "env/lib/site-packages/plugin/pair.cuh": REMOTE_CALLER}
    build = {"pair.cu": "#include <plugin/pair.cuh>\n", "build.sh": f"env/bin/nvcc -I. {flags} *.cu"}
    assert project(LOCAL | installed | build, git=False).verdicts() == [verdict]


@pytest.mark.parametrize(
    ("script", "text", "verdict"),
    [
        ("build.sh", "nvcc -Iparts/tile pair.cu", "remote"),
        ("Makefile", "FLAGS = -I $(CURDIR)/parts/tile/", "remote"),
        ("CMakeLists.txt", "add_subdirectory(parts/tile)", "remote"),
        ("build.sh", "nvcc -Iparts/tiles pair.cu", "local"),
        ("build.sh", "ls parts/tile", "local"),
    ],
)
def test_a_folder_above_is_read_if_its_build_searches_the_project(project, script, text, verdict):
    inner = {f"parts/tile/{name}": text for name, text in (LOCAL | {"ptxfix.toml": ""}).items()}
    made = project({**inner, "pair.cu": REMOTE_CALLER, script: text}, git=False)
    assert made.verdicts(cwd="parts/tile") == [verdict]


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("nvcc -Ithird_party/sync *.cu", "local"),
        ("nvcc -Ideps/sync -Ithird_party/sync *.cu", "unproven"),
        ("git submodule update --remote\nnvcc -Ithird_party/sync *.cu", "unproven"),
    ],
)
def test_a_build_may_bring_another_version_of_a_dependency(project, command, verdict):
    files = {**LOCAL, "own.cu": MEETS, "third_party/sync/meet.cuh": ALONE, "build.sh": command}
    assert project(files).verdicts() == [verdict]
