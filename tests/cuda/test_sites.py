"""Copies that are easy to miss, and calls that lead to one in a library."""

import pytest

from ptxfix._model import Unproven
from tests.corpus import changed, planned
from tests.statements import COPY, OPERANDS, kernel, library_kernel, plan_of

REST = ".global.mbarrier::complete_tx::bytes"


@pytest.mark.parametrize(
    ("top", "statement"),
    [
        ('#ifndef SPACE\n#define SPACE "shared::cta"\n#endif\n', f'asm("cp.async.bulk." SPACE "{REST}{OPERANDS};'),
        ("", f'asm("cp.async.bulk." SPACE "{REST}{OPERANDS};'),
        ("", f'asm("cp.async.bulk.%3{REST}{OPERANDS[:-1]}, "C"(kSpace));'),
    ],
    ids=["overridable", "undefined", "constraint"],
)
def test_a_state_space_that_the_build_chooses_is_a_site_and_never_edited(top, statement):
    plan = plan_of(kernel(f"  {statement}\n", top), unproven=Unproven.ASSUME)
    assert [(site.verdict, "not spelled here" in site.reason) for site in plan.sites] == [("unproven", True)]
    assert changed(plan) == {}


@pytest.mark.parametrize(("head", "tail"), [("cp.async.", "bulk."), ("cp.", "async.bulk."), ("", "cp.async.bulk.")])
def test_an_opcode_whose_end_is_a_constant_is_a_site(head, tail):
    top = f'struct Op {{ static constexpr char text[] = "{tail}shared::cluster{REST}"; }};\n'
    plan = plan_of(kernel(f'  asm("{head}%3{OPERANDS[:-1]}, "C"(Op::text));\n', top))
    assert [site.verdict for site in plan.sites] == ["unproven"]


@pytest.mark.parametrize("opcode", ["%3.shared::cluster", "%3.bulk.shared::%4", "%3.%4"])
def test_an_opcode_whose_start_is_a_constant_is_a_site(opcode):
    top = 'struct Op { static constexpr char text[] = "cp.async.bulk"; };\n'
    plan = plan_of(kernel(f'  asm("{opcode}{REST}{OPERANDS[:-1]}, "C"(Op::text), "C"(kSpace));\n', top))
    assert [site.verdict for site in plan.sites] == ["unproven"]


@pytest.mark.parametrize(
    ("text", "verdicts"), [(f'enum copy = "cp.async.bulk.shared::cluster{REST}";', ["unproven"]), ("k.o: bulk.cu", [])]
)
@pytest.mark.parametrize("name", ["k.d", "k.pyi"])
def test_a_file_of_dependencies_or_stubs_is_code_if_it_holds_a_copy(project, name, text, verdicts):
    assert project({name: text}, git=False).verdicts() == verdicts


@pytest.mark.parametrize(
    ("source", "rest"),
    [("cuda::ptx::space_global", "rest..."), ("conditional_t<B, space_shared_t, space_global_t>{}", "bar")],
)
def test_a_libcudacxx_call_that_may_take_another_form_is_not_left_to_the_compiler(source, rest):
    call = f"  cuda::ptx::cp_async_bulk(cuda::ptx::space_cluster, {source}, smem, src, 16, {rest});\n"
    (site,) = plan_of(library_kernel(call)).sites
    assert (site.verdict, "may make it a multicast" in site.reason, site.advice) == ("unproven", True, "")


@pytest.mark.parametrize(
    ("value", "flag", "is_settled"),
    [
        ("__LINE__", "-O2", True),
        ("is_pair(__FILE__)", "-O2", False),
        ("__BIGGEST_ALIGNMENT__ > 16", "-mavx2", False),
        ("__has_builtin(__builtin_ia32_pabsb256)", "-mavx2", False),
        ("math_errhandling", "-ffast-math", False),
        ("sizeof(long double) > 8", f"-mlong-double-{64}", False),  # spelled whole, it would count for samples/
    ],
)
def test_one_build_does_not_settle_what_the_host_compiler_decides(value, flag, is_settled):
    text = kernel(f"  __cluster_barrier_wait();\n  {COPY}\n").replace(
        "__global__ void k", "template <int N> __global__ void pair"
    )
    files = {
        "k.cu": f"{text}void start() {{ pair<({value})><<<2, 1>>>(0, 0); }}\n",
        "Makefile": f"all:\n\tnvcc -Xcompiler {flag} k.cu\n",
    }
    (site,) = planned({name: each.encode() for name, each in files.items()}).sites
    assert ("PTX can settle it" in site.advice) == is_settled


@pytest.mark.parametrize(("header", "verdict"), [("", "local"), ("#include <cuda.h>\n", "unaffected")])
def test_a_version_macro_is_known_only_with_its_header(header, verdict):
    text = kernel(f"#if CUDA_VERSION < 12000\n  {COPY}\n#endif\n", header)
    assert [site.verdict for site in plan_of(text).sites] == [verdict]


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [("defined(__clang__) && defined(__CUDA__)", "local"), ("defined(__CUDA__) && !defined(__clang__)", "unaffected")],
)
def test_an_arm_for_clang_is_live(condition, verdict):
    assert [site.verdict for site in plan_of(kernel(f"#if {condition}\n  {COPY}\n#endif\n")).sites] == [verdict]


def test_a_macro_applies_only_where_its_header_is_included():
    files = {"k.cu": kernel(f"  {COPY}\n"), "peer.h": "#define smem __cluster_map_shared_rank(own, 1)\n"}
    assert [site.verdict for site in planned({name: text.encode() for name, text in files.items()}).sites] == ["local"]
    files["k.cu"] = '#include "peer.h"\n' + files["k.cu"]
    assert planned({name: text.encode() for name, text in files.items()}).sites[0].verdict != "local"


def test_the_barrier_of_a_libcudacxx_call_that_ignores_bounds_is_its_last_argument():
    peer = "(uint64_t*)__cluster_map_shared_rank(&word, 1)"
    spaces = "cuda::ptx::space_shared, cuda::ptx::space_global"
    call = f"  cuda::ptx::cp_async_bulk_ignore_oob({spaces}, smem, src, 16, 0, 0, {peer});\n"
    (site,) = plan_of(library_kernel(call)).sites
    assert (site.rule, [chain.operand for chain in site.chains]) == ("peer-in-cta-copy", ["barrier"])


@pytest.mark.parametrize(
    ("code", "rules"),
    [
        ("cuda::memcpy_async(smem, src, cuda::aligned_size_t<16>(16), bar);", ["memcpy-async"]),
        ("using namespace cuda; memcpy_async(smem, src, 16, bar);", ["memcpy-async"]),
        ("auto& stages = bar; memcpy_async(smem, src, cuda::aligned_size_t<16>(16), stages);", ["memcpy-async"]),
        ("cuda::device::memcpy_async_tx(smem, src, cuda::aligned_size_t<16>(16), bar);", ["memcpy-async"]),
        ("cuda::__memcpy_async_barrier(group, smem, src, cuda::aligned_size_t<16>(16), bar);", ["memcpy-async"]),
        ("auto stages = cuda::make_pipeline(); cuda::memcpy_async(smem, src, 16, stages);", []),
        ("cute::Copy_Traits<cute::SM90_BULK_COPY_AUTO> traits;", ["cute-bulk-copy"]),
        ("auto atom = cute::SM90_TMA_LOAD_IM2COL{};", ["cute-im2col"]),
        ("thrust::transform(thrust::device, src, src + 4, given, f);", ["device-transform"]),
        ("thrust::transform(thrust::host, src, src + 4, given, f);", []),
        ("cub::DeviceTransform::Transform(src, given, 4, f);", ["device-transform"]),
        ("std::transform(src, src + 4, given, f);", []),
    ],
)
def test_a_call_into_a_library_is_a_site_at_the_users_line(code, rules):
    plan = plan_of(library_kernel(f"  {code}\n"), unproven=Unproven.ASSUME)
    assert [(site.rule, site.span.line, site.exemption) for site in plan.sites] == [
        (each, 7, "library") for each in rules
    ]
    assert changed(plan) == {}


def test_a_variable_with_the_name_of_the_global_tag_makes_no_store():
    call = "  cuda::ptx::cp_async_bulk(space_global, cuda::ptx::space_global, smem, src, 16, &word);\n"
    plan = plan_of(library_kernel(f"  auto space_global = cuda::ptx::space_cluster;\n{call}"))
    assert [site.verdict for site in plan.sites] == ["local"]


def test_a_namesake_of_memcpy_async_does_not_hide_the_librarys():
    own = "namespace my { __device__ void memcpy_async(void*, const void*, int, int) {} }\n"
    plan = plan_of(library_kernel("  memcpy_async(smem, src, cuda::aligned_size_t<16>(16), bar);\n") + own)
    assert ("memcpy-async", 7) in [(site.rule, site.span.line) for site in plan.sites]


def test_an_opcode_in_a_macro_that_only_a_generator_uses_is_not_proved():
    text = f'#define OPCODE "cp.async.bulk.shared::cluster{REST}"\nvoid write() {{ out << OPCODE << " [a];"; }}\n'
    assert [(site.verdict, "in no `asm`" in site.reason) for site in plan_of(text).sites] == [("unproven", True)]


WHOLE = f'"cp.async.bulk.shared::cluster{REST}"'
BY_OPERAND = f'  asm("%3{OPERANDS[:-1]}, "C"(kAssertedOp));\n'


@pytest.mark.parametrize("before", ["#include <cassert>", "#include <cstdint>"])
def test_an_opcode_in_a_constant_is_no_message_whatever_stands_before_it(before):
    plan = plan_of(kernel(BY_OPERAND, f"{before}\nconstexpr char kAssertedOp[] = {WHOLE};\n"))
    assert [site.verdict for site in plan.sites] == ["unproven"]


def test_a_macro_that_gives_both_an_asm_and_a_constant_its_opcode_is_two_sites():
    top = f"#define OP {WHOLE}\nconstexpr char kAssertedOp[] = OP;\n"
    plan = plan_of(kernel(f'{BY_OPERAND}  asm(OP "{OPERANDS};\n', top))
    assert [(site.span.line, site.verdict) for site in plan.sites] == [(2, "unproven"), (7, "unproven")]


def test_a_state_space_that_a_flag_sets_is_one_site():
    top = '#ifndef SPACE\n#define SPACE "shared::cta"\n#endif\n'
    text = kernel(f'  asm("cp.async.bulk." SPACE "{REST}{OPERANDS};\n', top)
    plan = planned({"k.cu": text.encode(), "Makefile": b"FLAGS = -" + b'DSPACE=\\"shared::cluster\\"'})
    assert [site.verdict for site in plan.sites] == ["unproven"]


def test_a_copy_for_one_patch_release_of_cccl_is_live():
    text = kernel(f"#if CCCL_VERSION == 3000001\n  {COPY}\n#endif\n", "#include <cuda/version>\n")
    assert [site.verdict for site in plan_of(text).sites] == ["local"]


BY_VERSION = kernel(f"#if !(CUDA_VERSION >= 12080)\n  {COPY}\n#endif\n")


@pytest.mark.parametrize(
    ("unit", "verdict"),
    [
        ('#include <cuda.h>\n#include "k.cuh"\n', "unaffected"),
        ('#include "driver.h"\n#include "k.cuh"\n', "unaffected"),
        ('#include "k.cuh"\n#include <cuda.h>\n', "local"),
        ('#include "cuda.hpp"\n#include "k.cuh"\n', "local"),
        ('// #include <cuda.h>\n#include "k.cuh"\n', "local"),
    ],
)
def test_a_version_macro_is_defined_only_after_its_header(unit, verdict):
    files = {"k.cu": unit, "k.cuh": BY_VERSION, "driver.h": "#include <cuda.h>\n", "cuda.hpp": "#pragma once\n"}
    assert [site.verdict for site in planned({name: text.encode() for name, text in files.items()}).sites] == [verdict]


@pytest.mark.parametrize(
    ("top", "macro"),
    [("#define __HIP_DEVICE_COMPILE__ 1\n", "__HIP_DEVICE_COMPILE__"), ("#undef EDOM\n#include <errno.h>\n", "EDOM")],
)
def test_an_arm_is_live_if_the_program_or_a_system_header_may_define_its_macro(top, macro):
    assert [site.verdict for site in plan_of(kernel(f"#ifdef {macro}\n  {COPY}\n#endif\n", top)).sites] == ["local"]


def test_a_tag_that_a_template_chooses_may_be_the_clusters():
    tag = "std::conditional_t<true, To, cuda::ptx::space_shared_t>{}"
    call = f"  cuda::ptx::cp_async_bulk({tag}, cuda::ptx::space_global, smem, src, 16, &word);\n"
    assert [(site.verdict, site.fixable) for site in plan_of(library_kernel(call)).sites] == [("local", False)]


def test_an_included_file_is_read_whatever_its_suffix_and_folder(project):
    made = project({"k.cu": "#include <load.map>\n", "inc/load.map": kernel(f"  {COPY}\n")}, git=False)
    assert made.verdicts("--compile", "none") == ["local"]


@pytest.mark.parametrize(
    "line",
    ['printf("%" PRIxPTR"(", 0);', """char c = u8'"';""", """switch (*src) { case'"':; }""", 'puts(R"x"( /* )x"");'],
)
def test_no_quote_hides_the_rest_of_its_line(line):
    assert [site.verdict for site in plan_of(kernel(f"  {line} {COPY}\n")).sites] == ["local"]


def test_an_arm_after_elifdef_is_live_since_older_dialects_pass_over_it():
    text = kernel(f"#if 0\n#elifdef __CUDACC__\n#else\n  {COPY}\n#endif\n")
    assert [site.verdict for site in plan_of(text).sites] == ["local"]


@pytest.mark.parametrize("use", ["#define LOAD cuda::memcpy_async\nLOAD", "#define LIB(f) cuda::f\nLIB(memcpy_async)"])
def test_a_macro_may_give_memcpy_async_its_arguments(use):
    plan = plan_of(library_kernel(f"{use}(smem, src, cuda::aligned_size_t<16>(16), bar);\n"))
    assert [site.rule for site in plan.sites] == ["memcpy-async"]


def test_a_variable_that_is_named_like_the_ctas_tag_may_hold_the_clusters():
    call = "  cuda::ptx::cp_async_bulk(space_shared, cuda::ptx::space_global, smem, src, 16, &word);\n"
    plan = plan_of(library_kernel(f"  constexpr auto space_shared = cuda::ptx::space_cluster;\n{call}"))
    assert b"(((void)space_shared, ::cuda::ptx::space_shared), " in plan.changes[0].new_data


def test_a_macro_that_only_pastes_names_is_no_use_of_the_copy():
    macros = f"#define LOAD {COPY}\n#define NEXT(name) name##3\n"
    body = "  int L, L3;\n  NEXT(L) = 0;\n  LOAD\n"
    assert [site.verdict for site in plan_of(macros + kernel(body)).sites] == ["local"]


@pytest.mark.parametrize(("use", "verdict"), [("PUSH(0)", "local"), ("THRUST_PP_EACH(PUSH, 2)", "unproven")])
def test_a_macro_that_is_handed_to_an_unknown_one_may_make_any_copy(use, verdict):
    macros = f"#define LOAD() {COPY}\n#define PUSH(i) LOAD()\n"
    assert [site.verdict for site in plan_of(macros + kernel(f"  LOAD()\n  {use}\n")).sites] == [verdict]


@pytest.mark.parametrize(
    ("build", "other"),
    [
        ("nvcc -DFETCH=LOAD k.cu other.cu", '#include "load.h"\n' + kernel("  __cluster_barrier_wait(); FETCH\n")),
        ("nvcc -include $HEADER k.cu other.cu", kernel("  __cluster_barrier_wait(); LOAD\n")),
    ],
)
def test_a_macro_stays_a_site_while_a_build_may_use_it_out_of_sight(build, other):
    own = kernel("  LOAD\n  LOAD\n", '#include "load.h"\n')
    files = {"load.h": f"#define LOAD {COPY}\n", "k.cu": own, "other.cu": other, "build.sh": build}
    sites = planned({name: text.encode() for name, text in files.items()}).sites
    assert ("load.h", "unproven") in [(each.span.path, each.verdict) for each in sites]


def test_a_statement_that_is_a_multicast_in_another_unit_is_not_local():
    statement = f'asm("cp.async.bulk.shared::cluster{REST}" MODIFIER "{OPERANDS};'
    header = f"static __device__ void load(const char* src, unsigned d, unsigned b) {{ {statement} }}\n"
    tops = {"one.cu": "", "all.cu": ".multicast::cluster"}
    units = {name: f'#define MODIFIER "{each}"\n#include "load.h"\n' for name, each in tops.items()}
    files = {"load.h": header} | {name: kernel("load(src, d, b);", top) for name, top in units.items()}
    (site,) = planned({name: text.encode() for name, text in files.items()}).sites
    assert (site.verdict, "needs the cluster form" in site.reason) == ("unproven", True)


@pytest.mark.parametrize(
    ("top", "call"),
    [
        ("#define ROW smem, src\n", "cuda::memcpy_async(ROW, 16, bar)"),
        ("void drain(cuda::pipeline<S>& sync);\n", "auto [_, sync] = stage; cuda::memcpy_async(smem, src, 16, sync)"),
        ("namespace one = cuda::device;\nnamespace two = one;\n", "two::memcpy_async_tx(smem, src, 16, bar)"),
    ],
)
def test_memcpy_async_is_found_through_macros_aliases_and_reused_names(top, call):
    assert [site.rule for site in plan_of(top + library_kernel(f"  {call};\n")).sites] == ["memcpy-async"]


def test_a_comma_in_a_variable_templates_arguments_makes_no_multicast():
    call = "  cuda::ptx::cp_async_bulk(space_cluster, space_global, smem, src, bytes<float, 4> * 2, &word);\n"
    assert [site.verdict for site in plan_of(library_kernel(call)).sites] == ["local"]


OLD_NAME = "cp_async_bulk_global_to_shared"


@pytest.mark.parametrize(
    ("top", "is_edited"),
    [
        ("", True),
        ("struct Flag { __device__ explicit operator bool() const; };", True),
        ("struct Size { template <class T> __device__ explicit operator T() const; };", False),
        (f"OPEN __device__ void __attribute__((noinline)) {OLD_NAME}(char*, const char*, int, Bar&) {{}} }}", False),
        ("#define WRAP(way) __device__ void cp_async_bulk_##way(char*, const char*, int, Bar&) {}", False),
    ],
)
def test_an_experimental_call_is_replaced_only_if_no_code_of_the_programs_can_take_part(top, is_edited):
    call = f"  cuda::device::experimental::{OLD_NAME}(smem, src, size, bar);\n"
    assert bool(changed(plan_of(f"{top}\n{library_kernel(call)}"))) == is_edited


def test_a_call_that_is_never_evaluated_is_no_site():
    assert not plan_of(f"using Result = decltype(cuda::device::experimental::{OLD_NAME}(a, b, 16, bar));\n").sites


def test_an_experimental_call_with_a_pasted_rank_is_not_edited():
    load = "#define LOAD(N, at) cuda::device::experimental::cp_async_bulk_tensor_##N##d_global_to_shared"
    plan = plan_of(f"{load}(smem, map, at, bar)\n" + library_kernel("  LOAD(1, 0);\n"))
    assert (len(plan.sites), changed(plan)) == (1, {})


@pytest.mark.parametrize(("before", "after"), [("%3 ", ""), ('" GUARD " ', ""), ("", "%3"), ("", '" HINT "')])
def test_an_opcode_beside_text_that_cannot_be_read_is_unproven(before, after):
    plan = plan_of(kernel(f'  asm("{before}cp.async.bulk.shared::cluster{REST}{after}{OPERANDS[:-1]}, "C"(kText));\n'))
    assert [(site.verdict, "not spelled here" in site.reason) for site in plan.sites] == [("unproven", True)]


@pytest.mark.parametrize("name", ["KEPT", "kept2"])
@pytest.mark.parametrize(("top", "verdicts", "skipped"), [("#define %s volatile\n", ["local"], 0), ("// %s\n", [], 1)])
def test_any_macro_may_qualify_an_asm(name, top, verdicts, skipped):
    plan = plan_of(kernel(f"  {COPY.replace('volatile', name)}\n", top % name))
    assert ([site.verdict for site in plan.sites], len(plan.skipped)) == (verdicts, skipped)


def test_a_copy_in_an_operand_of_another_asm_is_a_site():
    plan = plan_of(kernel(f'  asm("cp.async.bulk.commit_group; // bulk" :: "r"([&] {{ {COPY} return 1; }}()));\n'))
    assert len(plan.sites) == 1


def test_a_ptx_file_that_cpp_includes_as_a_string_holds_a_site():
    unit = kernel("  asm(\n#inc" + 'lude "copy.ptx"\n);\n')
    text = f'R"(cp.async.bulk.shared::cluster{REST} [%0], [%1], 16, [%2];)"'
    assert [site.verdict for site in planned({"k.cu": unit.encode(), "copy.ptx": text.encode()}).sites] == ["unproven"]


@pytest.mark.parametrize(
    ("rest", "verdict"),
    [
        ("16, &word, mask...", "unproven"),
        ("Tile<big ? 128 : 64, 2>::bytes, &word", "local"),
        ("16, &word, 3", "cluster"),
        ("n<16?16:32, &word, n>(1)?3:2", "unproven"),
    ],
)
def test_only_a_seventh_argument_that_is_surely_there_makes_a_multicast(rest, verdict):
    call = f"  cuda::ptx::cp_async_bulk(space_cluster, space_global, smem, src, {rest});\n"
    assert [site.verdict for site in plan_of(library_kernel(call)).sites] == [verdict]


def test_a_source_space_that_is_an_operand_may_be_global():
    plan = plan_of(
        kernel(f'  asm("cp.async.bulk.shared::cluster.%3.mbarrier::complete_tx{OPERANDS[:-1]}, "C"(kFrom));\n')
    )
    assert [site.verdict for site in plan.sites] == ["unproven"]


@pytest.mark.parametrize(("top", "verdict"), [("", "local"), ("#include <cuda/ptx>\n", "unaffected")])
def test_a_macro_of_cccl_is_defined_only_after_its_header(top, verdict):
    assert [site.verdict for site in plan_of(kernel(f"#ifndef __cccl_ptx_isa\n{COPY}\n#endif\n", top)).sites] == [
        verdict
    ]


@pytest.mark.parametrize(
    ("code", "rules"),
    [
        ("pipeline<2>::barrier_t& full = bar; cuda::memcpy_async(smem, src, 16, full);", ["memcpy-async"]),
        ("auto full = cuda::make_pipeline(); cuda::memcpy_async(smem, src, 16, full);", []),
        ("compat::memcpy_async(smem, src, 16, bar);", ["memcpy-async"]),
        ("namespace cg = cooperative_groups; cg::memcpy_async(block, smem, src, size);", []),
        ("if (way == Way::memcpy_async) memcpy_async::run();", []),
        ("call(cuda::device::memcpy_async_tx<int4, 16>, smem);", ["memcpy-async"]),
    ],
)
def test_memcpy_async_is_a_site_unless_it_surely_has_no_barrier(code, rules):
    assert [site.rule for site in plan_of(library_kernel(f"  {code}\n")).sites] == rules


@pytest.mark.parametrize("use", ["%s::copy(src, &word, smem, 16);", "using Load = decltype(cute::%s{});"])
def test_an_atom_of_cute_is_a_site_by_its_name_alone(use):
    assert len(plan_of(kernel(f"  {use % ('SM90_BULK_' + 'COPY_G2S')}\n")).sites) == 1


def test_a_file_that_pastes_the_name_of_an_atom_is_named():
    assert len(plan_of("#define BULK(way) cute::SM90_BULK_" + "COPY_##way\n").skipped) == 1
