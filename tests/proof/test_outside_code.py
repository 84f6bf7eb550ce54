"""Code that ptxfix cannot read: a library's functions, and submodules that are not checked out."""

import pytest

from ptxfix._library import library_of
from tests.kernels import CALLER, HELPER, LOCAL
from tests.proof.test_build_steps import IN_A_CLUSTER, site_in
from tests.proof.test_joined_callers import INCLUDE
from tests.statements import COPY, OWN, kernel, plan_of


def with_library(tmp_path, facts, destination):
    (tmp_path / "library.toml").write_text(facts)
    (site,) = plan_of(kernel(f"  {COPY}\n", destination=destination), library_files=(tmp_path / "library.toml",)).sites
    return site


@pytest.mark.parametrize(("effect", "verdict"), [("same", "local"), ("map-to-peer", "remote")])
def test_a_library_file_says_what_an_outside_function_does(tmp_path, effect, verdict):
    destination = f"vendor::address({OWN}, 1)"
    assert with_library(tmp_path, "", destination).verdict == "unproven"
    site = with_library(tmp_path, f'[functions]\n"vendor::address" = "{effect}"\n', destination)
    assert (site.verdict, site.facts) == (verdict, (f"vendor::address = {effect}",))


@pytest.mark.parametrize(
    "facts",
    [
        '[functions]\n"__cluster_map_shared_rank" = "same"',
        '[functions]\n"__cluster*" = "same"',
        '[macros]\n"__cluster_map_shared_rank(address, rank)" = "address"',
    ],
)
def test_a_library_file_weakens_no_shipped_fact(tmp_path, facts):
    destination = "__cvta_generic_to_shared(__cluster_map_shared_rank(smem, 1))"
    assert with_library(tmp_path, facts, destination).verdict == "remote"


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("plugins", "unproven"), ("googletest", "local"), ("benchmark", "unproven"), ("google/benchmark", "local")],
)
def test_a_missing_submodule_may_be_a_caller_unless_it_is_a_known_dependency(project, name, verdict):
    made = project(LOCAL | {".gitmodules": f'[submodule "x"]\npath = x\nurl = https://example.com/{name}.git\n'})
    (made.root / "x").mkdir()
    assert made.verdicts("--compile", "none") == [verdict]


@pytest.mark.parametrize("top", ["#include <vendor/meet.cuh>\n", "__device__ void meet();\n"])
def test_code_whose_text_is_not_in_the_tree_may_hold_a_barrier(top):
    (site,) = plan_of(top + kernel(f"  meet();\n  {COPY}\n")).sites
    assert (site.verdict, "may run in a cluster" in site.reason) == ("unproven", True)


def test_a_library_file_stands_for_the_header_that_it_describes(tmp_path):
    (tmp_path / "library.toml").write_text('[functions]\n"vendor::address" = "same"\n')
    text = "#include <vendor/address.cuh>\n" + kernel(f"  {COPY}\n", destination=f"vendor::address({OWN})")
    assert [each.verdict for each in plan_of(text, library_files=(tmp_path / "library.toml",)).sites] == ["local"]


@pytest.mark.parametrize(
    ("template", "verdict"),
    [
        ("constexpr int kRendered = {{ stages }};", "local"),
        ("#define MEET __cluster_barrier_wait()", "unproven"),
        (None, "unproven"),
    ],
)
def test_a_header_that_a_module_renders_is_known_by_its_template(template, verdict):
    files = {
        "k.cu": '#include "tuning.inc"\n' + kernel(f"  {COPY}\n"),
        "jit.py": 'save("tuning.inc", render("sizes.jinja"))',
        **({"sizes.jinja": template} if template else {}),
    }
    assert site_in(files).verdict == verdict


@pytest.mark.parametrize(("script", "verdict"), [("build.sh", "unproven"), ("tools/build.sh", "local")])
def test_a_flag_may_force_in_a_header_that_is_not_in_the_tree(script, verdict):
    files = {"src/k.cu": kernel(f"  {COPY}\n"), script: "nvcc -" + "include vendor/meet.cuh $1"}
    assert site_in(files).verdict == verdict


@pytest.mark.parametrize(
    ("header", "script", "verdict"),
    [
        ("../util/random.hpp", "", "local"),
        ("../util/random.hpp", "wget -P util $MIRROR/random.hpp", "unproven"),
        ("../vendor/random.hpp", "", "unproven"),
    ],
)
def test_a_source_package_may_leave_out_a_header_of_its_own(header, script, verdict):
    unit = f'{INCLUDE} "{header}"\n' + kernel(f"  {COPY}\n")
    assert site_in({"src/k.cu": unit, "util/math.h": "", "fetch.sh": script}).verdict == verdict


@pytest.mark.parametrize(
    ("header", "verdict"),
    [("nccl.h", "local"), ("nccl_peer.h", "unproven"), ("cublas_v2.h", "local"), ("cublas_extras.h", "unproven")],
)
def test_a_header_is_not_a_librarys_for_starting_with_its_name(header, verdict):
    assert site_in({"k.cu": f"{INCLUDE} <{header}>\n" + kernel(f"  {COPY}\n")}).verdict == verdict


@pytest.mark.parametrize(
    ("unit", "folder", "verdict"),
    [
        ("src", "include", "local"),
        ("src", "tests/stubs", "unproven"),
        ("src", "host_mocks", "unproven"),
        ("tests", "tests/support", "local"),
    ],
)
def test_a_test_double_does_not_stand_for_the_header_that_the_real_build_finds(unit, folder, verdict):
    files = {
        f"{unit}/k.cu": f"{INCLUDE} <vendor/meet.cuh>\n" + kernel(f"  meet();\n  {COPY}\n"),
        f"{folder}/vendor/meet.cuh": "__device__ inline void meet() {}\n",
    }
    assert site_in(files).verdict == verdict


SEARCHING = {
    "src/k.cu": f"{INCLUDE} <vendor/meet.cuh>\n" + kernel(f"  meet();\n  {COPY}\n"),
    "ours/vendor/meet.cuh": "__device__ inline void meet() {}\n",
}


@pytest.mark.parametrize(
    ("folder", "verdict"),
    [
        ("../../ours", "local"),
        ("/usr/local/cuda/include", "local"),
        ("../cutlass/include", "local"),
        ("../empty", "local"),
        ("../full", "unproven"),
        ("ours $(addprefix -I,../full)", "unproven"),
        ("ours --include-path ../full", "unproven"),
        ("../absent", "unproven"),
        ("/opt/absent/include", "unproven"),
        ("$(HOME)/vendor", "unproven"),
        ("$(VENDOR)/include", "unproven"),
    ],
)
def test_a_folder_outside_the_tree_may_give_another_header(project, folder, verdict):
    project({}, git=False, name="empty")
    project({"vendor/meet.cuh": ""}, git=False, name="full")
    made = project(SEARCHING | {"Makefile": f"VENDOR ?= /opt/absent\nall:\n\tnvcc -I{folder} -Iours src/k.cu\n"})
    assert made.verdicts("--compile", "none") == [verdict]
    assert made.verdicts("--compile", "none", "-I", "ours") == ["local"]


@pytest.mark.parametrize("files", [{"Makefile": "all:\n\tnvcc -I" + "/opt/absent src/k.cu\n"}, {}])
def test_no_build_with_a_stand_in_speaks_for_the_real_header(files):
    folder = "ours" if files else "stubs"
    site = site_in({name.replace("ours", folder): text for name, text in SEARCHING.items()} | files)
    assert (site.verdict, "nvcc's PTX can settle it" in site.advice) == ("unproven", False)


@pytest.mark.parametrize(("call", "verdict"), [("elect_one_sync", "local"), ("cluster_id_in_grid", "unproven")])
def test_a_shim_with_a_librarys_name_brings_in_its_constructs(call, verdict):
    files = {
        "k.cu": f"{INCLUDE} <cute/tensor.hpp>\n" + kernel(f"  cute::{call}();\n  {COPY}\n"),
        "ours/cute/tensor.hpp": f"{INCLUDE}_next <cute/tensor.hpp>\n",
    }
    assert site_in(files).verdict == verdict


@pytest.mark.parametrize("splice", ["\\\n", "\\ \n", "\\\t\r\n"])
def test_blanks_after_a_backslash_hide_nothing(splice):
    barrier = f'  asm volatile("barrier.clus{splice}ter.arrive;");\n'
    units = (f"{INCLUDE} {splice}<vendor/meet.cuh>\n" + kernel(f"  {COPY}\n"), kernel(f"{barrier}  {COPY}\n"))
    assert [site_in({"k.cu": each}).verdict for each in units] == ["unproven"] * 2


@pytest.mark.parametrize(("folders", "verdict"), [("ours", "local"), ("$(shell vendor-config)", "unproven")])
def test_a_header_in_a_folder_that_no_script_names_stands_for_none(folders, verdict):
    assert site_in(SEARCHING | {"Makefile": f"FOLDERS = {folders}\n"}).verdict == verdict


@pytest.mark.parametrize(("level", "verdict"), [("grid", "local"), ("cluster", "unproven")])
def test_a_level_of_the_hierarchy_needs_no_qualifier(level, verdict):
    head = f"{INCLUDE} <cuda/hierarchy>\nusing namespace cuda;\n"
    assert site_in({"k.cu": head + kernel(f"  if (block.rank({level})) return;\n  {COPY}\n")}).verdict == verdict


@pytest.mark.parametrize(("header", "verdict"), [("cstdio", "local"), ("copy.cuh", "unproven")])
def test_a_library_that_includes_the_projects_header_may_use_all_of_it(header, verdict):
    assert site_in(LOCAL | {"lib/cutlass/cutlass.h": f'// NVIDIA\n{INCLUDE} "{header}"\n'}).verdict == verdict


@pytest.mark.parametrize(
    ("body", "verdict"),
    [("p", "local"), ("__cluster_map_shared_rank(p, 1)", "unproven"), ('p; asm("barrier.cluster.wait;")', "unproven")],
)
def test_a_fork_of_libcudacxx_may_add_a_mapping_or_a_barrier(body, verdict):
    files = {
        "k.cu": f"{INCLUDE} <cuda/far>\n" + kernel(f"  cuda::far(smem);\n  {COPY}\n"),
        "lib/cuda/std/version": "// NVIDIA\n#pragma once\n",
        "lib/cuda/far": f"// NVIDIA\n#pragma once\n__device__ void* far(void* p) {{ return {body}; }}\n",
    }
    assert site_in(files).verdict == verdict


def test_a_string_that_includes_a_library_of_the_tree_may_get_any_construct():
    code = {"jit.py": f"CODE = r'''{INCLUDE} <cute/config.hpp>\n" + kernel(f"  {COPY}\n") + "'''\nbuild(CODE)\n"}
    assert [site_in(code | each).verdict for each in ({}, {"lib/cute/config.hpp": "// NVIDIA\n"})] == [
        "local",
        "unproven",
    ]


def test_an_include_may_bring_a_kernels_head():
    head, brace, body = CALLER.partition("\n\n")[2].partition("{")
    unit = f'{HELPER}{INCLUDE} "head.inc"\n{brace}{body}'
    assert (
        site_in({"k.cu": unit, "head.inc": head.replace("void own", "void __cluster_dims__(2) own")}).verdict
        == "unproven"
    )


@pytest.mark.parametrize(("header", "is_settled"), [("cublas_v2.h", True), ("tiles.h", False)])
def test_a_switch_in_an_installed_host_library_changes_no_kernel(project, header, is_settled):
    installed = project({header: "#ifdef _WIN32\n#define API __stdcall\n#endif\n"}, git=False, name="installed")
    made = project(IN_A_CLUSTER | {"k.cu": f"{INCLUDE} <{header}>\n{IN_A_CLUSTER['k.cu']}"})
    (site,) = made.check("--compile", "none", "-I", str(installed.root))["sites"]
    assert ("nvcc's PTX can settle it" in site["advice"]) is is_settled


@pytest.mark.parametrize("header", ["semaphore.h", "cuda/partner"])
def test_a_name_that_a_projects_header_may_well_have_is_not_the_toolkits(header):
    units = (f"{INCLUDE} <{each}>\n" + kernel(f"  {COPY}\n") for each in ("cuda/semaphore", header))
    assert [site_in({"k.cu": each}).verdict for each in units] == ["local", "unproven"]


@pytest.mark.parametrize(("name", "header"), [("copy", "cute/tensor.hpp"), ("fill", "cutlass/include/cute/tensor.hpp")])
def test_cute_may_call_a_function_with_the_name_of_one_of_its_own(name, header):
    own = f"{INCLUDE} <{header}>\n__device__ void NAME(const char* src, unsigned d, unsigned b) {{ {COPY} }}\n"
    own += kernel("  NAME(src, d, b);\n") + "__global__ void pair() { cutlass::pipeline_init_wait(2); }\n"
    assert [site_in({"k.cu": own.replace("NAME", each)}).verdict for each in ("fetch", name)] == ["local", "unproven"]


@pytest.mark.parametrize("call", ["app::fetch", "FETCH"])
def test_a_fork_may_call_the_programs_function_by_its_namespace_or_a_macro(call):
    own = f"namespace app {{ __device__ inline void fetch(const char* src, unsigned d, unsigned b) {{ {COPY} }} }}\n"
    own += f"#define FETCH(...) app::fetch(__VA_ARGS__)\n{INCLUDE} <cutlass/cutlass.h>\n" + kernel("FETCH(src, d, b);")
    forks = (f"// NVIDIA\n__device__ void load() {{ {each}(0, 0, 0); }}\n" for each in ("other", call))
    assert [site_in({"k.cu": own, "lib/cutlass/cutlass.h": each}).verdict for each in forks] == ["local", "unproven"]


def test_a_forks_kernel_may_use_the_class_that_holds_the_copy():
    own = f"struct Loader {{ static __device__ void load(const char* src, unsigned d, unsigned b) {{ {COPY} }} }};\n"
    own += f"{INCLUDE} <cutlass/cutlass.h>\n" + kernel("Loader::load(src, d, b);")
    forks = (f"// NVIDIA\n__global__ void pair() {{ {each}::load(0, 0, 0); }}\n" for each in ("Other", "Loader"))
    assert [site_in({"k.cu": own, "lib/cutlass/cutlass.h": each}).verdict for each in forks] == ["local", "unproven"]


def test_a_bare_name_is_a_librarys_only_after_a_using():
    tops = (f"{INCLUDE} <cutlass/far.h>\n{each}\n" for each in ("using namespace cutlass;", ""))
    units = (kernel(f"  d = placed(d);\n  {COPY}\n", each) for each in tops)
    assert [site_in({"k.cu": each}).verdict for each in units] == ["local", "unproven"]


def test_the_target_macros_are_part_of_libcudacxx():
    pasting = "// NVIDIA\n#pragma once\n#define _NV_CASE(a) _NV_PASTE5(a, b, c, d, e)\n"
    unit = f"{INCLUDE} <nv/target>\n" + kernel(f"  {COPY}\n")
    assert site_in({"k.cu": unit, "lib/nv/target": pasting}).verdict == "local"


@pytest.mark.parametrize(("body", "verdict"), [("{ return 0; }", "local"), (";", "unproven")])
def test_a_library_may_define_the_method_that_one_specialisation_only_declares(body, verdict):
    top = f"template <int N> struct Pair {{ static __device__ unsigned step(unsigned at) {body} }};\n"
    top += "template <> struct Pair<1> { static __device__ unsigned step(unsigned) { return 0; } };\n"
    assert site_in({"k.cu": kernel(f"  d += Pair<2>::step(d);\n  {COPY}\n", top)}).verdict == verdict


@pytest.mark.parametrize(("mark", "verdict"), [("__device__", "local"), ("__global__", "unproven")])
def test_a_kernel_in_a_fork_may_call_the_projects_function_beside_a_namesake(mark, verdict):
    fork = f"// NVIDIA\nstruct Tile {{ void load_tile() {{}} }};\n{mark} void all() {{ load_tile(0, 0, 0); }}\n"
    files = {"own.cu": f"{INCLUDE} <cutlass/cutlass.h>\n{LOCAL['own.cu']}", "lib/cutlass/cutlass.h": fork}
    assert site_in(LOCAL | files).verdict == verdict


@pytest.mark.parametrize(
    ("host_code", "verdict"),
    [
        ("int most(int* n) { return cudaOccupancyMaxPotentialClusterSize(n, 0, 0); }", "local"),
        ("bool none(int cluster_size) { return cluster_size < 1; }", "local"),
        ("int MostClusters() { return 8; }", "local"),
        ("int most() { return sizeof(cutlass::arch::ClusterBarrier); }", "unproven"),
    ],
)
def test_a_host_name_that_only_looks_like_a_librarys_is_no_construct(host_code, verdict):
    unit = f"{INCLUDE} <cutlass/cutlass.h>\n{host_code}\n" + kernel(f"  {COPY}\n")
    assert site_in({"k.cu": unit}).verdict == verdict


def test_a_users_mapping_is_a_construct_under_a_name_like_the_host_apis(tmp_path):
    (tmp_path / "facts.toml").write_text('[functions]\n"cudaOnRank" = "map-to-peer"\n')
    assert library_of((tmp_path / "facts.toml",)).constructs(["cutlass"]).search(b"cudaOnRank(p)")
