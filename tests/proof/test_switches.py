"""Text that a build fills in. It may join a construct from any pieces, so no search of its scripts would find that."""

import pytest

from tests.corpus import planned
from tests.kernels import CALLER, HELPER, whole
from tests.proof.test_build_steps import IN_A_CLUSTER, READ, site_in
from tests.proof.test_joined_callers import INCLUDE, LINK

PASTE = "#define JOIN_(a, b) a##b\n#define JOIN(a, b) JOIN_(a, b)\n"


def kernel(top="", statement="", offset="16"):
    text = whole().replace("const void* src) {", "const void* src, int distance) {")
    return top + text.replace("load_tile(tile,", f"{statement} load_tile(tile + {offset},")


def default(macro, value):
    return f"#ifndef {macro.partition('(')[0]}\n#define {macro} {value}\n#endif\n"


@pytest.mark.parametrize(
    ("top", "statement", "scripts"),
    [
        (default("STEP", "__syncthreads()"), "STEP;", {}),
        (default("STEP()", "__syncthreads()"), "STEP();", {"build.sh": "make HOOK=STEP"}),
        ("", "", {"build.sh": 'sed -i "s/own/$PREFIX own/" k.cu'}),
    ],
)
def test_it_is_harmless_only_where_the_trace_sees_the_whole_address(top, statement, scripts):
    sites = (site_in({"k.cu": kernel(top, statement, each), **scripts}) for each in ("16", "distance"))
    assert [each.verdict for each in sites] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("top", "statement"), [(default("STEPS", "4"), "int n = STEPS;"), (default("CHECK(x)", "(void)(x)"), "CHECK(1);")]
)
def test_a_number_or_a_macro_that_is_only_defined_once_is_no_such_text(top, statement):
    assert site_in({"k.cu": kernel(top, statement, "distance")}).verdict == "local"


def test_a_name_with_a_part_that_a_build_chooses_may_be_a_constructs():
    tops = ("#define SCOPE thread_block\n", default("SCOPE", "thread_block"))
    sites = (site_in({"k.cu": kernel(PASTE + each, "cg::JOIN(this_, SCOPE)();")}) for each in tops)
    assert [each.verdict for each in sites] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("attribute", "verdict"),
    [
        ("__block_" + "size__((32, 1, 1))", "local"),
        ("__block_" + "size__((32, 1, 1), (2, 1, 1))", "unproven"),
        ("__attribute__((cluster_" + "dims(2)))", "unproven"),
    ],
)
def test_a_script_may_declare_a_cluster_size(attribute, verdict):
    assert site_in({"k.cu": kernel(), "build.sh": f"sed -i 's/own/{attribute} own/' k.cu"}).verdict == verdict


PEER = "__device__ inline void far() { __cluster_barrier_wait(); }\n"


@pytest.mark.parametrize(
    "script", [{"names.json": '{"route": "far"}'}, {"Makefile": "MODE = far\nF = $(foreach n,route,-D$(n)=$(MODE))"}]
)
def test_a_script_may_give_a_meaning_to_any_word_that_no_file_defines(script):
    files = {"k.cu": kernel(PEER, "route();")}
    assert [site_in(files | each).verdict for each in ({}, script)] == ["local", "unproven"]


@pytest.mark.parametrize("macro", ["LOAD(what) _CCCL_PP_CAT(load_, what)", "LOAD(what) _CCCL_PP_CAT(what, _tile)"])
def test_a_librarys_macro_may_paste_the_name_inside_one_of_the_programs(macro):
    caller = "__global__ void __cluster_dims__(2, 1, 1) pair(char* p) { LOAD(tile)(p, p, 0); }\n"
    programs = (kernel() + f"#define {each}\n" + caller for each in ("LOAD(what) other", macro))
    assert [site_in({"k.cu": each}).verdict for each in programs] == ["local", "unproven"]


def test_a_script_may_define_another_chips_macro():
    feature = "__CUDA_ARCH_FEAT_" + "SM90_ALL"
    files = {"k.cu": kernel(statement=f"\n#ifdef {feature}\n__cluster_barrier_wait();\n#endif\n")}
    verdicts = [site_in(files | each).verdict for each in ({}, {"Makefile": f"DEFS = {feature}"})]
    assert verdicts == ["local", "unproven"]


@pytest.mark.parametrize(("offset", "verdict"), [("16", "local"), ("slot", "unproven")])
def test_the_trace_does_not_see_what_shared_memory_holds(offset, verdict):
    top = default("STEP", "__syncthreads()")
    assert site_in({"k.cu": kernel(top, "__shared__ int slot; STEP;", offset)}).verdict == verdict


@pytest.mark.parametrize(
    ("statement", "verdict"),
    [
        ("int block_id_in_cluster = 0; use(block_id_in_cluster);", "local"),
        ("use(sizes.block_id_in_cluster);", "local"),
        ("use(block_id_in_cluster);", "unproven"),
        ("(block_id_in_cluster)();", "unproven"),
    ],
)
def test_a_librarys_function_counts_where_it_is_only_named(statement, verdict):
    assert site_in({"k.cu": kernel("#include <cute/tensor.hpp>\n", statement)}).verdict == verdict


def test_the_size_of_an_array_is_no_small_offset():
    top, script = "struct Window { char all[4096][4096]; };\n", {"build.sh": 'sed -i "s/own/$PREFIX own/" k.cu'}
    sites = (site_in({"k.cu": kernel(top, offset=f"sizeof({each})"), **script}) for each in ("int", "Window"))
    assert [each.verdict for each in sites] == ["local", "unproven"]


def test_a_jit_that_changes_the_file_may_join_any_name():
    scripts = (f'RawKernel(open("k.cu"){READ}{each})' for each in ("", '.replace("block", scope)'))
    sites = (site_in({"k.cu": kernel(offset="distance"), "jit.py": each}) for each in scripts)
    assert [each.verdict for each in sites] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("top", "statement"),
    [
        ("", "__CONCAT(__clus, ter_barrier_wait)();"),
        ("#define WAIT _CCCL_PP_CAT(__clus, ter_barrier_wait)\n", "WAIT();"),
        ("struct G : cg::grid_group { __device__ int n() { return num_clusters(); } };\n", "G().n();"),
        (f"{INCLUDE} <cutlass/pipeline/pipeline.hpp>\n", "cutlass::OrderedSequenceBarrier<1, 2>::SharedStorage all;"),
    ],
)
def test_a_construct_that_a_library_hides(top, statement):
    assert site_in({"k.cu": kernel(top, statement)}).verdict == "unproven"


def test_a_forced_header_with_no_name_may_lie_outside_the_tree():
    files = {"k.cu": kernel("", ""), "build.sh": "nvcc -include $H k.cu"}
    assert "build.sh works out a header" in site_in(files).reason


@pytest.mark.parametrize(("name", "verdict"), [("reserve", "local"), ("malloc", "unproven")])
def test_another_unit_may_define_a_function_that_nvcc_calls_itself(name, verdict):
    other = f"__device__ void* {name}(size_t) {{ return __cluster_map_shared_rank(pool, 1); }}\n"
    files = {"k.cu": kernel("", "new char;").replace("__device__", "static __device__"), "other.cu": other}
    assert site_in(files | LINK).verdict == verdict


@pytest.mark.parametrize(
    "statement",
    [
        'asm(_CCCL_TO_STRING(cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes) " [0];");',
        "cuda::ptx::_CCCL_PP_CAT(cp_async_, bulk)(space_cluster, space_global, tile, src, 16, &bar);",
    ],
)
def test_a_copy_that_a_librarys_macro_spells_is_named(statement):
    (skipped,) = planned({"k.cu": f"__global__ void k() {{\n{statement}\n}}".encode()}).skipped
    assert skipped.reason.startswith("line 2 ")


@pytest.mark.parametrize(
    "statement",
    [
        "{ using namespace cluster; barrier_wait(); }",
        "CALL(cluster_shape); int cluster_shape = 2;",
    ],
)
def test_a_construct_that_is_named_at_one_remove(statement):
    top = f"{INCLUDE} <cute/tensor.hpp>\n#define CALL(f) f()\n"
    statements = (statement.replace("cluster", "own"), statement)
    verdicts = [site_in({"k.cu": kernel(top, each)}).verdict for each in statements]
    assert verdicts == ["local", "unproven"]


@pytest.mark.parametrize(("callee", "verdict"), [("other", "local"), ("load_tile", "unproven")])
def test_a_fork_of_a_library_may_call_the_copy(callee, verdict):
    fork = f"// NVIDIA\n__global__ void pair(char* p) {{ __cluster_barrier_wait(); {callee}(p, p, 0); }}\n"
    files = {"k.cu": kernel() + f'{INCLUDE} "cutlass/cutlass.h"\n', "lib/cutlass/cutlass.h": fork}
    assert site_in(files).verdict == verdict


@pytest.mark.parametrize(("body", "verdict"), [("", "local"), ("__cluster_barrier_wait();", "unproven")])
def test_a_fork_may_wrap_a_construct_in_another_of_its_headers(body, verdict):
    files = {
        "k.cu": kernel(f'{INCLUDE} "cutlass/cutlass.h"\n', "meet();"),
        "lib/cutlass/cutlass.h": f'// NVIDIA\n{INCLUDE} "inner.h"\n__device__ void meet() {{ wait_for_all(); }}\n',
        "lib/cutlass/inner.h": f"// NVIDIA\n__device__ void wait_for_all() {{ {body} }}\n",
    }
    assert site_in(files).verdict == verdict


@pytest.mark.parametrize(
    ("top", "condition"),
    [
        ("extern __device__ const bool far;\n", "far"),
        ("extern __constant__ const int far __align__(16);\n", "far"),
        ("", "sizeof(long) == 4"),
        ("", "LDBL_MANT_DIG > 64"),
        ("", "std::source_location::current().line() > 99"),
        ("", "_GLIBCXX" + "_FAST_MATH"),
    ],
)
def test_what_another_unit_or_host_decides_is_not_left_to_one_build(top, condition):
    text = kernel(top, "__cluster_barrier_wait();", f"({condition} ? distance : 0)")
    assert "may change it" in site_in({"k.cu": text}).reason


@pytest.mark.parametrize(
    ("statement", "verdict"),
    [
        (
            "cuda::ptx::cp_async_bulk(space_cluster, space_global, a, b, n < 16 ? 16 : 32, c, n > (1) ? 3 : 2);",
            "cluster",
        ),
        ('asm("cp.async.%0.global.mbarrier::complete_tx::bytes [0], [0], 16, [0];" :: "C"(MIDDLE));', "unproven"),
    ],
)
def test_a_form_that_is_hard_to_read(statement, verdict):
    assert site_in({"k.cu": f"__global__ void k() {{\n{statement}\n}}"}).verdict == verdict


@pytest.mark.parametrize(("factors", "verdict"), [("16 * 1024", "local"), ("16 * 1024 * 1024", "remote")])
def test_small_factors_can_make_up_a_rank(factors, verdict):
    assert site_in({"k.cu": kernel(offset=f"(blockIdx.x & 1) * {factors}")}).verdict == verdict


def test_a_flag_may_name_a_copy_of_libcudacxx():
    flags = ("-D" + f"LOAD=cuda::ptx::{each}" for each in ("fence", "cp_async" + "_bulk"))
    unit = CALLER.replace("  load_tile", "  LOAD(a, b, c, d, e, f, mask);\n  load_tile")
    verdicts = [site_in({"copy.cuh": HELPER, "k.cu": unit, "Makefile": f"FLAGS = {each}"}).verdict for each in flags]
    assert verdicts == ["local", "unproven"]


def test_a_script_may_work_out_the_name_of_a_chips_macro():
    start = "__CUDA_ARCH_" + "FEAT_SM"  # in pieces, or the proof of `samples/` would take this file for such a script
    files = {"k.cu": kernel(statement=f"\n#ifdef {start}90_ALL\n__cluster_barrier_wait();\n#endif\n")}
    script = {"build.sh": f"nvcc -D{start}${{CHIP}}_ALL k.cu"}
    assert [site_in(each).verdict for each in (files, files | script)] == ["local", "unproven"]


QUOTING = '#define WAIT_(s) asm volatile("barrier." #s ".wait;");\n#define WAIT(s) WAIT_(s)\n'


@pytest.mark.parametrize(
    ("top", "statement"),
    [
        (QUOTING, "WAIT(@)"),
        (QUOTING.replace("barrier.", "st."), "WAIT(@)"),
        (PASTE, "JOIN(JOIN(__, @), _barrier_wait)();"),
    ],
)
def test_a_word_in_capitals_that_no_file_defines_may_complete_a_construct(top, statement):
    units = (kernel(top, statement.replace("@", each)) for each in ("cta", "SCOPE"))
    assert [site_in({"k.cu": each}).verdict for each in units] == ["local", "unproven"]


@pytest.mark.parametrize(("name", "is_settled"), [("set_block_rank", True), ("placed", False), ("to_remote", False)])
@pytest.mark.parametrize("mapping", ['asm("map' + 'a.u32 %0, %0, 0;" : "+r"(at));', "at = set_block_rank(at, 0);"])
def test_a_mapping_that_a_fork_adds_may_stand_under_a_switch(mapping, name, is_settled):
    fork = f"// NVIDIA\n__device__ unsigned {name}(unsigned at) {{\n#ifdef FAR\n{mapping}\n#endif\nreturn at; }}\n"
    unit = f"{INCLUDE} <cutlass/cutlass.h>\n{IN_A_CLUSTER['k.cu']}// It may call {name}.\n"
    site = site_in(IN_A_CLUSTER | {"k.cu": unit, "lib/cutlass/cutlass.h": fork})
    assert ("nvcc's PTX can settle it" in site.advice) is is_settled


JOINED = {
    "in two steps": ("#define LOAD(what) load_##what\n#define DO(verb) verb##AD\n", "DO(LO)(tile)"),
    "with __VA_OPT__": ("#define LOAD(...) load##__VA_OPT__(_tile)\n", "LOAD(1)"),
    "by a library, with a blank": ("", "__CONCAT (load_, tile)"),
    "by a library, under another name": ("#define GLUE __CONCAT\n", "GLUE(load_, tile)"),
    "from a word that only a build defines": (PASTE, "JOIN(VERB, _tile)"),
    "by a macro with a dollar": ("#define $J(a, b) a##b\n", "$J(load_, tile)"),
    "by a build, after a qualifier": ("", "::FETCH"),
}


@pytest.mark.parametrize("way", JOINED)
def test_a_cluster_kernel_may_call_the_copy_by_any_name_that_a_macro_makes(way):
    top, callee = JOINED[way]
    pair = f'{INCLUDE} "copy.cuh"\n{top}__global__ void pair(char* p) {{ __cluster_barrier_wait(); CALL; }}\n'
    units = (pair.replace("CALL", each) for each in ("", f"{callee}(p, p, 0)"))
    verdicts = [site_in({"copy.cuh": HELPER, "k.cu": CALLER, "pair.cu": each}).verdict for each in units]
    assert verdicts == ["local", "unproven"]


@pytest.mark.parametrize(("offset", "verdict"), [("16", "local"), ("distance", "unproven")])
def test_a_pasted_name_may_be_that_of_any_function_with_a_construct(offset, verdict):
    top = "#define MEET(...) meet##__VA_OPT__(_all)\n__device__ inline void meet_all() { __cluster_barrier_wait(); }\n"
    top += "#define DO(verb) verb##ET\n__device__ inline void meet() {}\n"
    assert site_in({"k.cu": kernel(top, "DO(ME)()();", offset)}).verdict == verdict


@pytest.mark.parametrize(("size", "verdict"), [("32, 1, 1", "local"), ("SHAPE", "unproven")])
def test_a_macro_in_a_block_size_may_bring_a_clusters(size, verdict):
    text = whole().replace("__global__ void", "__global__ void __block_" + f"size__(({size}))")
    assert site_in({"k.cu": "#define SHAPE 32, 1, 1), (2, 1, 1\n" + text}).verdict == verdict
