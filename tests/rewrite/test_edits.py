"""The exact text of the edit, for each way to spell a copy and each option that shapes it."""

import pytest

from ptxfix._model import Guard, Unproven
from tests.audit.kernels import run, tool
from tests.corpus import changed, planned
from tests.statements import COPY, OPCODE, OPERANDS, UNKNOWN, kernel, library_kernel, plan_of

ARCH = "defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1200"
TOOLKIT = "(__CUDACC_VER_MAJOR__ > 12 || (__CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ >= 8)"
TOOLKIT += " || (defined(__CUDA__) && __clang_major__ >= 21 && CUDA_VERSION >= 12080))"
CCCL = f"{ARCH} && CCCL_VERSION >= 2008000"
PROVED = "On sm_12x, .shared::cluster reserves GiBs of stack; this copy is CTA-local."
CHECKED = "On sm_12x, .shared::cluster reserves GiBs of stack. CTA-locality is not proved, so the asm checks it."
ASSUMED = "On sm_12x, .shared::cluster reserves GiBs of stack. CTA-locality is assumed here, not proved."


def cta(text):
    return text.replace("shared::cluster", "shared::cta")


def guarded(new, old, condition=ARCH, comment=PROVED, indent="  "):
    return f"#if {condition}\n{indent}// {comment}\n{indent}{new}\n#else\n{indent}{old}\n#endif\n"


def fixed(text, **options):
    """The text after one run, which a second run must leave as it is."""
    result = changed(plan_of(text, **options)).get("k.cu", text.encode()).decode()
    assert changed(plan_of(result, **options)) == {}
    return result


@pytest.mark.parametrize(
    ("guard", "expected"),
    [
        (Guard.ARCH, guarded(cta(COPY), COPY)),
        (Guard.TOOLKIT, guarded(cta(COPY), COPY, TOOLKIT)),
        (Guard.NONE, f"  {cta(COPY)}\n"),
    ],
    ids=list(Guard),
)
def test_a_plain_statement_under_each_guard(guard, expected):
    assert fixed(kernel(f"  {COPY}\n"), guard=guard) == kernel(expected)


@pytest.mark.parametrize("parameter", ["unused", "b", "c", "bulk"])
def test_a_macro_body_gets_a_second_definition(parameter):
    """A parameter may have the name of a part of the opcode."""
    definition, use = f"#define LOAD({parameter}) \\\n  {COPY}", "  LOAD(b)\n"
    assert fixed(kernel(use, f"{definition}\n")) == kernel(use, guarded(cta(definition), definition, indent=""))


@pytest.mark.parametrize(
    ("top", "statement"),
    [
        (f'#define RUN(opcode) asm volatile(opcode "{OPERANDS}\n', f'RUN("{OPCODE}");'),
        ("#define TEXT(words) #words\n", f'asm volatile(TEXT({OPCODE}) "{OPERANDS};'),
        ("", f'asm volatile(\n#ifdef FENCE\n    "fence.proxy.async;"\n#endif\n    "{OPCODE}{OPERANDS};'),
    ],
    ids=["macro-argument", "stringification", "directive-inside"],
)
def test_the_whole_statement_is_repeated(top, statement):
    assert fixed(kernel(f"  {statement}\n", top)) == kernel(guarded(cta(statement), statement), top)


def test_a_line_splice_inside_the_state_space_stays():
    old, new = COPY.replace("cluster", "clus\\\nter"), COPY.replace("cluster", "cta\\\n")
    assert fixed(kernel(f"  {old}\n")) == kernel(guarded(new, old))


def test_an_escape_inside_the_state_space_goes():
    old = COPY.replace("cluster", r"\143luster")
    assert fixed(kernel(f"  {old}\n")) == kernel(guarded(cta(COPY), old))


def test_a_macro_shared_with_a_multicast_is_written_out_at_the_unicast():
    top = f'#define LOAD(more) asm volatile("{OPCODE}" more "{OPERANDS}\n'
    top += kernel('  LOAD(".multicast::cluster");\n').replace(" k(", " share(")
    written_out = f'asm volatile("{cta(OPCODE)}" "" "{OPERANDS};'
    assert fixed(kernel('  LOAD("");\n', top)) == kernel(guarded(written_out, 'LOAD("");'), top)


def test_a_stringified_opcode_in_a_macro_that_is_used_twice():
    opcode = OPCODE.replace("bulk", 'bulk.tensor." #N "d')
    definition = f'#define LOAD(N) asm volatile("{opcode}{OPERANDS}'
    body = "  LOAD(1);\n  LOAD(2);\n"
    expected = kernel(body, guarded(cta(definition), definition, indent=""))
    assert fixed(kernel(body, f"{definition}\n")) == expected


def test_a_state_space_macro_that_other_instructions_use_stays():
    top, store = '#define SPACE "shared::cluster"\n', '  asm volatile("st." SPACE ".u32 [%0], 1;" :: "r"(given));\n'
    old = COPY.replace("shared::cluster", '" SPACE "')
    new = old.replace("SPACE", '"shared::cta"')
    assert fixed(kernel(f"  {old}\n{store}", top)) == kernel(guarded(new, old) + store, top)


def ptx_call(space, destination, barrier="&word", prefix=""):
    ptx = f"{prefix}cuda::ptx"
    return f"{ptx}::cp_async_bulk({ptx}::space_{space}, {ptx}::space_global, {destination}, src, 16, {barrier});"


def experimental_call(destination):
    return f"cuda::device::experimental::cp_async_bulk_global_to_shared({destination}, src, 16, bar);"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (ptx_call("cluster", "smem"), ptx_call("shared", "smem")),
        (experimental_call("smem"), ptx_call("shared", "smem", "::cuda::device::barrier_native_handle(bar)", "::")),
    ],
    ids=["ptx", "experimental"],
)
def test_a_libcudacxx_call_names_the_shared_space(old, new):
    assert fixed(library_kernel(f"  {old}\n")) == library_kernel(guarded(new, old, CCCL))


def test_a_variable_that_holds_the_space_stays_in_use():
    tag = "  auto to = cuda::ptx::space_cluster;\n"
    old = ptx_call("cluster", "smem").replace("cuda::ptx::space_cluster", "to")
    new = old.replace("(to,", "(((void)to, ::cuda::ptx::space_shared),")
    assert fixed(library_kernel(f"{tag}  {old}\n")) == library_kernel(tag + guarded(new, old, CCCL))


def test_a_libcudacxx_edit_says_where_it_does_not_take():
    (warning,) = plan_of(library_kernel(f"  {ptx_call('cluster', 'smem')}\n")).warnings
    assert "built with 12.8, its calls stay as they are" in warning
    assert plan_of(kernel(f"  {COPY}\n")).warnings == ()


@pytest.mark.parametrize(
    ("macros", "is_taken"),
    [
        ("__CUDACC_VER_MAJOR__=12 __CUDACC_VER_MINOR__=6", False),
        ("__CUDACC_VER_MAJOR__=12 __CUDACC_VER_MINOR__=8", True),
        ("__CUDACC_VER_MAJOR__=13 __CUDACC_VER_MINOR__=0", True),
        ("__CUDA__ __clang_major__=21 CUDA_VERSION=12080", True),
        ("__CUDA__ __clang_major__=21 CUDA_VERSION=12060", False),
        ("__CUDA__ __clang_major__=19 CUDA_VERSION=12080", False),
    ],
)
def test_the_toolkit_guard_holds_for_each_compiler_that_has_the_cta_form(tmp_path, macros, is_taken):
    (tmp_path / "k.cpp").write_text(fixed(kernel(f"  {COPY}\n"), guard=Guard.TOOLKIT))
    run("g++", "-E", *(f"-D{each}" for each in macros.split()), "k.cpp", "-o", "k.ii", cwd=tmp_path)
    assert ("shared::cta" in (tmp_path / "k.ii").read_text()) == is_taken


@pytest.mark.parametrize("guard", ["arch", "toolkit"])
@pytest.mark.parametrize(("settings", "limit"), [("ColumnLimit: 72", 72), ("BasedOnStyle: Google", 80)])
def test_added_lines_keep_to_the_projects_column_limit(project, guard, settings, limit):
    statement = COPY.replace(".mbarrier", '"\n    ".mbarrier').replace(" :: ", "\n    :: ")
    made = project({".clang-format": settings, "src/k.cu": kernel(f"  {statement}\n")}, git=False)
    before = made.read("src/k.cu").splitlines()
    assert made.run("apply", "--no-verify", "--guard", guard).exit_code == 0
    assert max(len(line) for line in made.read("src/k.cu").splitlines() if line not in before) <= limit
    assert made.verdicts() == ["unaffected"]


@pytest.mark.slow
def test_the_libcudacxx_trap_compiles_and_checks_both_addresses(tmp_path):
    calls = f"  {ptx_call('cluster', 'given')}\n  {experimental_call('given')}\n"
    (tmp_path / "k.cu").write_text(fixed(library_kernel(calls), unproven=Unproven.TRAP))
    run(tool("nvcc"), "-std=c++17", "-arch=sm_120a", "-ptx", "k.cu", "-o", "k.ptx", cwd=tmp_path)
    ptx = (tmp_path / "k.ptx").read_text()
    assert ptx.count("cp.async.bulk.shared::cta.global") == 2
    assert "cp.async.bulk.shared::cluster" not in ptx
    assert ptx.count("getctarank") >= 3  # the two calls share a destination
    assert "trap;" in ptx


def test_an_unproven_copy_stays_unless_asked():
    text = kernel(f"  {COPY}\n", destination=UNKNOWN)
    assert fixed(text) == text
    expected = kernel(guarded(cta(COPY), COPY, comment=ASSUMED), destination=UNKNOWN)
    assert fixed(text, unproven=Unproven.ASSUME) == expected


def test_a_trap_checks_both_addresses_before_the_copy():
    lines = [
        "{ .reg .pred ptxfix_peer; .reg .u32 ptxfix_own, ptxfix_rank;",
        "  mov.u32 ptxfix_own, %%cluster_ctarank;",
    ]
    for operand in ("%0", "%2"):
        lines += [
            f"  mov.u32 ptxfix_rank, {operand};",
            "  getctarank.shared::cluster.u32 ptxfix_rank, ptxfix_rank;",
            "  setp.ne.u32 ptxfix_peer, ptxfix_rank, ptxfix_own;",
            "  @ptxfix_peer trap;",
        ]
    check = "".join(f'"{line}\\n"\n{" " * 15}' for line in (*lines, "}"))
    expected = guarded(f'asm volatile({check}"{cta(OPCODE)}{OPERANDS};', COPY, comment=CHECKED)
    text = kernel(f"  {COPY}\n", destination=UNKNOWN)
    assert fixed(text, unproven=Unproven.TRAP) == kernel(expected, destination=UNKNOWN)


def test_ignore_keeps_a_local_copy():
    plan = plan_of(kernel(f"  // ptxfix: ignore we time this form\n  {COPY}\n"))
    assert [(site.exemption, site.origin) for site in plan.sites] == [("suppressed", "we time this form")]
    assert changed(plan) == {}


def test_assume_local_edits_an_unproven_copy():
    comment = "  // ptxfix: assume-local the host passes an address of this CTA\n"
    expected = kernel(comment + guarded(cta(COPY), COPY, comment=ASSUMED), destination=UNKNOWN)
    assert fixed(kernel(f"{comment}  {COPY}\n", destination=UNKNOWN)) == expected


@pytest.mark.parametrize("word", ["ignore", "assume-local"])
def test_a_comment_without_a_reason_only_warns(word):
    plan = plan_of(kernel(f"  // ptxfix: {word}\n  {COPY}\n", destination=UNKNOWN))
    assert plan.warnings == (f"k.cu:4:3: `ptxfix: {word}` gives no reason, so it has no effect",)
    assert [(site.is_open, site.exemption, site.fixable) for site in plan.sites] == [(True, None, False)]


@pytest.mark.parametrize(
    ("call", "converted"),
    [
        ("cp_async_bulk_global_to_shared(smem, src, kBytes, bar)", "src, static_cast<unsigned>(kBytes), "),
        ("cp_async_bulk_tensor_1d_global_to_shared(smem, &map, 0, bar)", "static_cast<const ::CUtensorMap*>(&map), "),
    ],
)
def test_an_argument_is_converted_as_the_old_function_converted_it(call, converted):
    assert converted in fixed(library_kernel(f"  cuda::device::experimental::{call};\n"))


@pytest.mark.parametrize(("conversion", "edits"), [("operator int", 1), ("explicit operator int", 0)])
def test_no_cast_is_added_that_could_pick_an_explicit_conversion(conversion, edits):
    index = f"struct Index {{ __device__ {conversion}() const {{ return 1; }} }};\n"
    plan = plan_of(index + library_kernel(f"  {experimental_call('smem')}\n"))
    assert (plan.sites[0].verdict, len(plan.fixes)) == ("local", edits)


def test_a_macro_that_ends_in_a_backslash_does_not_take_in_the_else():
    assert "\\\n\n#else\n" in fixed(kernel("  LOAD\n", f"#define LOAD {COPY} \\\n\n"))


def test_a_statement_that_uses_its_line_number_is_not_repeated():
    texts = (
        kernel(f"  ONCE({COPY})\n", f"#define ONCE(...) if (f<{each}>()) __VA_ARGS__\n") for each in (1, "__LINE__")
    )
    assert [(len(plan.fixes), plan.sites[0].verdict) for plan in map(plan_of, texts)] == [(1, "local"), (0, "local")]


@pytest.mark.parametrize(
    ("top", "size", "is_edited"),
    [
        ("", "16", True),
        ("#define BYTES 16\n", "BYTES", False),
        ("", "__COUNTER__", False),
        ("__device__ void LOAD(const char*, int);\n", "16", False),
    ],
)
def test_a_macro_is_written_out_only_where_that_means_the_same(top, size, is_edited):
    copy = COPY.replace("::bytes", '::bytes" form "').replace("16", '" #n "')
    top += f"#define INNER(form, n) {copy}\n#define LOAD(form, n) INNER(form, n)\n"
    other = '__global__ void all(const char* src, unsigned d, unsigned b) { LOAD(".multicast::cluster", 16) }\n'
    assert bool(plan_of(kernel(f'  LOAD("", {size})\n', top) + other).fixes) is is_edited


def test_a_macro_that_a_flag_uses_stays():
    text = kernel(f"""  {COPY.replace("::cluster", '::" SCOPE "')}\n""", '#define SCOPE "cluster"\n').encode()
    plans = (planned({"k.cu": text, "Makefile": f"FLAGS = -DFENCE={each}".encode()}) for each in ("1", "SCOPE"))
    assert [any(b'SCOPE "cta"' in edit.text for edit in each.sites[0].edits) for each in plans] == [True, False]


def test_a_call_that_grows_is_wrapped_anew(project):
    call = experimental_call("smem").replace(", 16", ",\n" + " " * 60 + "16")
    made = project({".clang-format": "ColumnLimit: 90", "k.cu": library_kernel(f"  {call}\n")}, git=False)
    assert made.run("apply", "--no-verify").exit_code == 0
    assert b"src, 16, ::cuda::device::barrier_native_handle(bar));\n#else" in made.read("k.cu")


@pytest.mark.parametrize(
    ("tag", "new"),
    [
        ("ptx::space_cluster", "(ptx::space_shared, "),
        ("own::space_cluster", "(::cuda::ptx::space_shared, "),
        ("Config::space_cluster_t{}", "(::cuda::ptx::space_shared_t{}, "),
        ("config.space_cluster", "(((void)config.space_cluster, ::cuda::ptx::space_shared), "),
    ],
)
def test_the_new_tag_keeps_no_scope_but_libcudacxxs(tag, new):
    call = f"  cuda::ptx::cp_async_bulk({tag}, cuda::ptx::space_global, smem, src, 16, &word);\n"
    assert new in fixed(library_kernel(call))


def test_a_macro_that_ends_in_a_comment_keeps_windows_line_ends():
    text = kernel("  LOAD\n", f"#define LOAD {COPY} // one tile\n")
    assert fixed(text.replace("\n", "\r\n")) == fixed(text).replace("\n", "\r\n")


def test_a_macro_that_its_unit_defines_twice_is_not_edited():
    macro, include = f"#define LOAD {COPY}\n", "#inc" + 'lude "%s"\n'
    files = {"one.cuh": macro, "two.cuh": macro, "k.cu": kernel("  LOAD\n", include % "one.cuh" + include % "two.cuh")}
    plan = planned({name: text.encode() for name, text in files.items()})
    assert ("local" in [site.verdict for site in plan.sites], plan.fixes) == (True, ())
