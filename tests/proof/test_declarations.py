"""Code whose own text does not show what it declares, where it runs, or which header it reads."""

import pytest

from tests.kernels import CALLER, HELPER, REMOTE_CALLER
from tests.proof.test_build_steps import IN_A_CLUSTER, site_in
from tests.proof.test_joined_callers import INCLUDE
from tests.statements import COPY, kernel, library_kernel

PARAMETERS = "(void* tile, const void* src, uint64_t* bar)"
LOADER = f"struct Loader {{ __device__ void load{PARAMETERS} {{ load_tile(tile, src, bar); }} }};\n"
LINKED = {"Makefile": "all:\n\tnvcc -r" + "dc=true own.cu pair.cu\n"}
MEET = "__cluster_barrier_wait();"


def pair(statements):
    memory = "__shared__ alignas(128) char tile[1024]; __shared__ uint64_t ready;"
    return f"__global__ void pair(const void* src) {{ {memory} {statements} }}\n"


INHERITED = {
    "a prototype": ("__device__ void issue@;", "void issue@", "issue"),
    "a prototype with a macro": ("#define DEVICE __device__\nDEVICE void issue@;", "void issue@", "issue"),
    "a template": ("template <int N> __device__ void issue@;", "template <> void issue<1>@", "issue<1>"),
    "a template with a body": ("template <int N> __device__ void issue@ {}", "template <> void issue<1>@", "issue<1>"),
    "a method": ("struct Stage { __device__ void issue@; };", "void Stage::issue@", "Stage{}.issue"),
    "a friend": ("struct Stage { friend __device__ void issue@; };", "void issue@", "issue"),
}


@pytest.mark.parametrize("way", INHERITED)
def test_a_definition_inherits_its_mark_and_so_may_be_called_from_another_unit(way):
    declaration, head, callee = (each.replace("@", PARAMETERS) for each in INHERITED[way])
    files = {
        "copy.cuh": HELPER,
        "api.cuh": f"{INCLUDE} <cstdint>\n{declaration}\n",
        "own.cu": f'{INCLUDE} "api.cuh"\n{CALLER}{LOADER}{head} {{ Loader{{}}.load(tile, src, bar); }}\n',
        "pair.cu": f'{INCLUDE} "api.cuh"\n' + pair(f"{MEET} {callee}(tile, src, &ready);"),
    }
    assert site_in(files | LINKED).verdict == "unproven"


@pytest.mark.parametrize(
    ("top", "loader"),
    [
        ("using A = Loader; using B = A; using C = B; using D = C;\nD made() { return {}; }\n", "decltype(made()){}"),
        ("__device__ Loader (shared);\n", "shared"),
        ("__device__ Loader (shared){};\n", "shared"),
    ],
)
def test_a_kernel_reaches_a_class_that_it_does_not_name(top, loader):
    unit = CALLER + LOADER + top + pair(f"{loader}.load(tile, src, &ready);")
    assert "pair" in [each.name for each in site_in({"copy.cuh": HELPER, "k.cu": unit}).kernels]


def test_a_librarys_construct_counts_for_the_whole_unit_where_a_class_leads_to_the_copy():
    units = (
        f"{INCLUDE} <cute/tensor.hpp>\n{CALLER}{LOADER}" + pair(each) for each in ("", "cute::block_id_in_cluster();")
    )
    assert [site_in({"copy.cuh": HELPER, "k.cu": each}).verdict for each in units] == ["local", "unproven"]


@pytest.mark.parametrize(("opening", "closing"), [("namespace one {\n", "}\n"), ('extern "C" {\n', "}\n")])
def test_a_prototype_counts_in_an_arm_that_opens_a_scope(opening, closing):
    def unit(prototype):
        arms = f"#ifdef SINGLE\n{opening}#else\n{prototype}\n{opening}#endif\n{closing}"
        return CALLER.replace("__global__", f"{arms}__global__")

    prototypes = ("", "__global__ void __cluster_dims__(2, 1, 1) own(const void* src);")
    assert [site_in({"copy.cuh": HELPER, "k.cu": unit(each)}).verdict for each in prototypes] == ["local", "unproven"]


def test_a_namesake_may_take_a_functions_address():
    files = {
        "own.cu": "template <class F> " + kernel(f"  hook();\n  {COPY}\n").replace("(const", "(F hook, const", 1),
        **LINKED,
    }
    pointers = ("", "namespace table { __device__ void meet(void** slot) { *slot = (void*)::meet; } }\n")
    others = (f"static __device__ void meet() {{ {MEET} }}\n{each}" for each in pointers)
    assert [site_in(files | {"pair.cu": each}).verdict for each in others] == ["local", "unproven"]


def test_a_header_that_cannot_be_read_may_hold_a_caller_in_any_unit_that_sees_the_copy():
    others = (f'{INCLUDE} "copy.cuh"\n{INCLUDE} <{each}>\n' for each in ("vector", "vendor_kernels.cuh"))
    verdicts = [site_in({"copy.cuh": HELPER, "k.cu": CALLER, "other.cu": each}).verdict for each in others]
    assert verdicts == ["local", "unproven"]


def test_an_include_in_a_comment_counts_only_where_a_script_may_edit_the_file():
    far = f"__global__ void far() {{ {MEET} }}\nstruct Far {{ __device__ Far() {{ {MEET} }} }};\n"
    files = {"copy.cuh": HELPER, "k.cu": f'// {INCLUDE} "far.h"\n{CALLER}', "far.h": far}
    scripts = ("nvcc k.cu\n", "s" + "ed -i 's,^// ,,' k.cu\nnvcc k.cu\n")
    assert [site_in(files | {"build.sh": each}).verdict for each in scripts] == ["local", "unproven"]


OPERATORS = {
    "a template": ("template <class T> __device__ void operator<<(Tile tile, const T* src)", "own.cu"),
    "with a trailing type": ("__device__ auto operator<<(Tile tile, const void* src) -> void", "own.cu"),
    "in a header": ("__device__ void operator<<(Tile tile, const void* src)", "body.cuh"),
}


@pytest.mark.parametrize("way", OPERATORS)
def test_any_unit_may_be_linked_to_an_operator(way):
    head, file = OPERATORS[way]
    files = {
        "copy.cuh": HELPER,
        "tile.cuh": f"struct Tile {{ char* at; unsigned long* bar; }};\n{head};\n",
        "body.cuh": "",
        "own.cu": f'{INCLUDE} "tile.cuh"\n{CALLER}{INCLUDE} "body.cuh"\n',
        "pair.cu": f'{INCLUDE} "tile.cuh"\n' + pair(f"{MEET} Tile{{tile, &ready}} << src;"),
    }
    files[file] += f"{head} {{ load_tile(tile.at, src, tile.bar); }}\n"
    site = site_in(files)
    assert (site.verdict, "linked to" in site.reason) == ("unproven", True)


@pytest.mark.parametrize(("space", "verdict"), [("block", "local"), ("cluster", "unproven")])
def test_a_kernel_inside_the_toolkits_namespace_needs_no_qualifier(space, verdict):
    unit = f"namespace cooperative_groups::details::{space} {{\n" + kernel(f"  sync();\n  {COPY}\n") + "}\n"
    assert site_in({"k.cu": unit}).verdict == verdict


@pytest.mark.parametrize(("tag", "verdict"), [("", "local"), ("auto space_global = space_shared;", "unproven")])
def test_a_variable_may_hide_the_tag_of_the_source(tag, verdict):
    call = f"  using namespace cuda::ptx; {tag}\n  cp_async_bulk(space_cluster, space_global, smem, src, 16, &word);\n"
    assert site_in({"k.cu": library_kernel(call)}).verdict == verdict


def test_a_script_may_switch_on_both_the_include_and_the_call():
    files = {"copy.cuh": HELPER, "k.cu": CALLER}
    files["pair.cu"] = f'// {INCLUDE} "copy.cuh"\n' + pair(f"{MEET}\n// load_tile(tile, src, &ready);\n")
    scripts = ("nvcc pair.cu\n", "s" + "ed -i 's,^// ,,' pair.cu\nnvcc pair.cu\n")
    assert [site_in(files | {"build.sh": each}).verdict for each in scripts] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("statement", "more", "is_settled"),
    [
        ("", {}, True),
        ("if (!__is" + "Shared(tile + 9)) return;", {}, False),
        ("if (!__nv_is" + "Shared_impl(tile + 9)) return;", {}, False),
        ("#define IN(space) __is#" + "#space\n  if (!IN(Shared)(tile + 9)) return;", {}, False),
        ("", {"Makefile": "all:\n\tnvcc -Xcompiler -inc" + "ludeearly.h k.cu\n"}, False),
    ],
)
def test_one_build_does_not_speak_for_the_optimiser_or_a_forced_header(statement, more, is_settled):
    unit = IN_A_CLUSTER["k.cu"].replace("  load_tile(", f"  {statement}\n  load_tile(")
    others = {"early.h": "struct Early {};\n", "other.cu": f'{INCLUDE} "early.h"\n'}
    assert ("nvcc's PTX can settle it" in site_in(IN_A_CLUSTER | others | more | {"k.cu": unit}).advice) is is_settled


@pytest.mark.parametrize(("removed", "verdict"), [("near/k.o", "local"), ("near/copy.cuh", "unproven")])
def test_an_include_finds_a_namesake_once_a_script_removes_its_header(removed, verdict):
    near = {"near/copy.cuh": "__device__ inline void load_tile(void*, const void*, void*) {}\n"}
    near["near/pair.cu"] = f'{INCLUDE} "copy.cuh"\n' + pair(f"{MEET} load_tile(tile, src, &ready);")
    assert site_in({"copy.cuh": HELPER, "k.cu": CALLER, "build.sh": f"rm -f {removed}\n"} | near).verdict == verdict


@pytest.mark.parametrize(
    ("name", "text", "is_settled"),
    [
        ("Makefile", "CFG = copy.cuh\nk.o: k.cu $(CFG)\n\tmkdir -p $(OUT)\n\t$(NVCC) -c $<\n", True),
        ("Makefile", "CFG = copy.cuh\nk.o: k.cu\n\tsh configure $(CFG)\n\t$(NVCC) -c $<\n", False),
        ("Makefile", "CFG = copy.cuh\nk.o: k.cu\n\tmkdir -p out && sh configure $(CFG)\n", False),
        ("CMakeLists.txt", "set(CFG copy.cuh)\nadd_library(k k.cu ${CFG})\n", True),
        ("CMakeLists.txt", "set(CFG copy.cuh)\nexecute_process(COMMAND sh configure ${CFG})\n", False),
        ("build.ninja", "rule make\n  command = sh configure $out\nbuild copy.cuh: make\n", False),
        ("meson.build", "custom_target(output: 'copy.cuh', command: [configure, '@OUTPUT@'])\n", False),
    ],
)
def test_a_variable_may_give_a_header_to_the_tool_that_writes_it(name, text, is_settled):
    assert ("nvcc's PTX can settle it" in site_in(IN_A_CLUSTER | {name: text}).advice) is is_settled


@pytest.mark.parametrize(
    ("macro", "verdict"),
    [
        ("OTHER device", "local"),
        ("glo" + "bal device", "unproven"),
        ("__glo" + "bal__ __location__(device)", "unproven"),
    ],
)
def test_a_unit_may_make_a_device_function_of_a_kernel(macro, verdict):
    fused = f'#define {macro}\n{INCLUDE} "k.cu"\n#undef {macro.split()[0]}\n'
    fused += "__global__ void pair(char* p) { __cluster_barrier_wait(); own(p); }\n"
    assert site_in({"copy.cuh": HELPER, "k.cu": CALLER, "pair.cu": fused}).verdict == verdict


@pytest.mark.parametrize(("name", "is_settled"), [("Other", True), ("Policy", False)])
def test_a_header_that_a_build_may_put_in_can_specialise_a_class_with_no_code(name, is_settled):
    unit = IN_A_CLUSTER["k.cu"].replace("__global__", "template <class> struct Policy {};\n__global__", 1)
    files = {"k.cu": unit.replace("  load_tile(", "  Policy<int> policy;\n  load_tile(")}
    files["tune/pair.h"] = f"template <> struct {name}<int> {{ enum {{ kFar = 1 }}; }};\n"
    assert ("nvcc's PTX can settle it" in site_in(IN_A_CLUSTER | files).advice) is is_settled


def test_a_unit_may_start_at_either_of_two_headers_that_include_each_other():
    headers = {"pair.cuh": f'{INCLUDE} "impl.h"\n{REMOTE_CALLER}', "impl.h": f'{INCLUDE} "pair.cuh"\n'}
    site = site_in({"copy.cuh": HELPER, "k.cu": CALLER, **headers})
    assert site.verdict == "remote"


@pytest.mark.parametrize("directive", ["#line 6", "# 6", "#\\\nline 6", "%:line 6"])
def test_no_build_settles_a_unit_that_renumbers_its_lines(directive):
    site = site_in(IN_A_CLUSTER | {"k.cu": f"{directive}\n{IN_A_CLUSTER['k.cu']}"})
    assert "a `#line`" in site.reason
