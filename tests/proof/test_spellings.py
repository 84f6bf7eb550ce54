"""Ways to write a cluster construct or a caller that a plain search of the text does not find."""

import pytest

from tests.kernels import CALLER, HELPER, REMOTE_CALLER
from tests.proof.test_build_steps import site_in
from tests.statements import COPY, OPCODE, kernel, library_kernel, plan_of

WAIT = "__cluster_barrier_wait();"
LOAD = "  load_tile(tile"


def verdict_with(statement, top="", **files):
    caller = CALLER.replace(LOAD, f"{statement}\n{LOAD}").replace("\n\n", f"\n{top}\n", 1)
    return site_in({"copy.cuh": HELPER, "k.cu": caller, **files}).verdict


@pytest.mark.parametrize(
    "lines",
    [
        "// 注意\\\n/*\n@\n// */",
        '#if 0\nsay "this /* and that\n#endif\n@\n/* */',
        '#if 0\nit\'s R"( or not\n#endif\n@\n// )"',
        "#if 0\nthe face's /* side\n#endif\n@\n/* */",
        "int n = 1'0, c = '\"'; @ int d = '\"';",
        "if (src) {} else'\"'; @ (void)'\"';",
    ],
)
def test_a_quote_or_a_splice_hides_no_statement(lines):
    assert verdict_with(lines.replace("@", "")) == "local"
    assert verdict_with(lines.replace("@", WAIT)) == "unproven"


@pytest.mark.parametrize(
    "directive",
    [
        '#define F "far.h"\n#include F;',
        "#define F(x) #x\n#include F \\\n(far.h)",
        '#\finclude\v"far.h"',
        '#inc\\\nlude "far.h"',
        '#include "fa\\\nr.h"',
        '#\fdefine F "far.h"\n#include F',
    ],
)
def test_an_include_is_followed_however_it_is_spelled(directive):
    files = {"far.h": f"__device__ inline void operator!(Pair) {{ {WAIT} }}\n", "user.cu": '#include "far.h"\n'}
    assert verdict_with("", **files) == "local"
    assert verdict_with("", directive, **files) == "unproven"


@pytest.mark.parametrize(
    "mark",
    [
        "#ifdef ALONE\n__global__\n#else\n__attribute__((device))\n#endif\n",
        "#ifdef ALONE\n#define ENTRY __global__\n#else\n#define ENTRY _CG_QUALIFIER\n#endif\nENTRY",
    ],
)
def test_a_kernel_of_one_build_may_be_a_function_of_another(mark):
    meet = f"{mark} void meet() {{ {WAIT} }}"
    assert verdict_with("meet();", meet.replace(WAIT, "")) == "local"
    assert verdict_with("meet();", meet) == "unproven"


@pytest.mark.parametrize(
    ("macro", "files"), [("_CCCL_PP_SPLICE_WITH", {}), ("GLUE", {"Makefile": "FLAGS = '-DGLUE(a,b)=a##b'\n"})]
)
def test_a_macro_that_cannot_be_read_may_join_any_name(macro, files):
    assert verdict_with("", **files) == "local"
    assert verdict_with(f"{macro}(__clus, ter_barrier_wait)();", **files) == "unproven"


@pytest.mark.parametrize(
    ("top", "statement"),
    [
        ("#define SCOPE @", "SCOPE::sync();"),
        ("#define SYNC(scope) scope::sync()", "SYNC(@);"),
        ("#define SYNC(scope) scope::sync()\n#define ALL() SYNC(@)", "ALL();"),
    ],
)
def test_a_macro_may_make_a_qualifier_of_a_name(top, statement):
    verdicts = [verdict_with(statement.replace("@", each), top.replace("@", each)) for each in ("block", "cluster")]
    assert verdicts == ["local", "unproven"]


@pytest.mark.parametrize(
    ("top", "name"),
    [
        ("#define PTX(name, ...) cuda::ptx::name(__VA_ARGS__)", "PTX(cp_async_bulk, "),
        ("namespace p = cuda::ptx;", "(p::cp_async_bulk)("),
        ("#define PTX(kind, ...) p::cp_async_##kind(__VA_ARGS__)", "PTX(bulk, "),
    ],
)
def test_a_libcudacxx_copy_that_is_not_called_by_name_may_be_a_multicast(top, name):
    assert verdict_with("", top) == "local"
    assert verdict_with(f"{name}to, from, tile, src, 1024, &ready, mask);", top) == "unproven"


def test_such_a_copy_is_named_as_skipped():
    text = "#define PTX(name, ...) cuda::ptx::name(__VA_ARGS__)\n" + library_kernel("PTX(cp_async_bulk, ARGUMENTS);")
    (skipped,) = plan_of(text).skipped
    assert "hands `cp_async_bulk` on" in skipped.reason


def test_a_header_with_a_toolkit_name_may_come_into_any_unit():
    far = f"__device__ inline void operator!(Pair) {{ {WAIT} }}\n"
    verdicts = [
        verdict_with("", **{f"shim/{name}": far, "user.cu": f'#include "shim/{name}"\n'})
        for name in ("far.h", "cuda_runtime.h")
    ]
    assert verdicts == ["local", "unproven"]


@pytest.mark.parametrize("mark", ["+", ">", "!"])
def test_a_patch_of_any_format_may_add_a_caller(mark):
    line = REMOTE_CALLER.splitlines()[-2]
    files = {"copy.cuh": HELPER, "k.cu": CALLER, "far.diff": f"7a8\n{mark} n = n + 1; {line}\n"}
    assert site_in(files).verdict == "local"
    assert site_in({**files, "build.sh": "patch other.cc far.diff\n"}).verdict == "unproven"


def test_an_optional_part_goes_by_the_arguments_after_expansion():
    top = "#define SECOND(a, b, ...) b\n#define PICK(...) SECOND(__VA_ARGS__)\n#define NOTHING\n"
    top += '#define SPACE(...) PICK(0 __VA_OPT__(, "cta"), "cluster")\n'
    programs = (top + kernel(COPY.replace("::cluster", f'::" SPACE({each}) "')) for each in ("1", "NOTHING"))
    assert [any("::cluster" in site.opcode for site in plan_of(each).sites) for each in programs] == [False, True]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("cp_async_bulk", "cuda::ptx::space_cluster, cuda::ptx::space_global, tile, src, 1024, &ready"),
        ("cp_async_bulk_global_to_shared", "tile, src, 1024, ready"),
    ],
)
def test_a_function_of_the_programs_with_a_libcudacxx_name_is_not_edited(name, arguments):
    own = f"namespace tma::experimental {{ template <class... T> __device__ void {name}(T...) {{}} }}"
    call = f"tma::experimental::{name}({arguments});"
    caller = CALLER.replace("load_tile(tile, src, &ready);", call).partition("\n")[2]
    assert [site_in({"k.cu": each + caller}).verdict for each in ("", own)] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("top", "qualifier"),
    [
        ("__device__ constexpr Wrapper cp_async_bulk{};", ""),
        ("namespace app::cuda { template <class... T> __device__ void cp_async_bulk(T...) {} }", "cuda::"),
        ("#define cp_async_bulk(...) counted(__VA_ARGS__)", "cuda::ptx::"),
    ],
)
def test_nor_is_an_object_or_a_macro(top, qualifier):
    call = f"{qualifier}cp_async_bulk(ptx::space_cluster, ptx::space_global, smem, src, 16, &word);"
    verdicts = [plan_of(f"{each}\n{library_kernel(call)}").sites[0].verdict for each in ("", top)]
    assert verdicts == ["local", "unproven"]


def test_the_tags_of_an_unqualified_call_may_lead_to_libcudacxx():
    own = "template <class... T> __device__ void cp_async_bulk(T...) {}\nconstexpr auto kTo = "
    body = f"  cp_async_bulk(kTo, kFrom, smem + 16, smem, 16, &ready);\n  {COPY}\n"
    sites = (plan_of(kernel(body, f"{own}{each};\n")).sites[-1] for each in ("0", "cuda::ptx::space_cluster"))
    assert [each.verdict for each in sites] == ["local", "unproven"]


def test_an_opcode_is_found_wherever_its_literals_meet():
    pieces = '" "'.join(OPCODE[start : start + 3] for start in range(0, len(OPCODE), 3))
    assert [each.verdict for each in plan_of(kernel(COPY.replace(OPCODE, pieces))).sites] == ["local"]


@pytest.mark.parametrize("folder", ["nv", "benchmark"])
def test_a_header_is_not_a_librarys_by_a_common_folder_name(folder):
    assert verdict_with("", "#inc" + f"lude <{folder}/pair.cuh>") == "unproven"
