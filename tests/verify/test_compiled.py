"""The compiler's answers, to questions that are made by hand so that the source has no say."""

import json
from pathlib import Path

import pytest

from ptxfix._build.options import BuildOptions
from ptxfix._limits import PROOF_UNITS
from ptxfix._model import Guard, Kernel, Options, Question, Site, Step, Verdict
from ptxfix._proof.compiled import nvcc_compiler
from ptxfix._proof.emitted import Emitted
from ptxfix._source import Source, Span
from ptxfix._verify.excerpt import statements_of
from ptxfix._workspace import Workspace
from tests.verify.programs import COPY, HELPER, OPCODE, REMOTE_CALL, kernel, planned

pytestmark = pytest.mark.slow

LOCAL_CALL = "load(buf, src, &bar);"
OFFSET_CALL = "load(buf + n, src, &bar);"
PAIR = "__cluster_dims__(2, 1, 1) pair"
INCLUDE = '#include "load.cuh"\n'


def question(workspace, solo=(), **more):
    """Whether the first copy is local in `pair`, which every unit may hold."""
    source = next(each for each in workspace.sources if OPCODE.encode() in each.text)
    start = source.text.index(OPCODE.encode())
    span = Span(source, start, start + len(OPCODE))
    units = tuple(each for each in workspace.sources if each.name.endswith(".cu"))
    nowhere = Span(source, 0, 0)
    asked = Kernel("pair", nowhere, Step(nowhere, "a cluster size"), units, **more)
    kernels = (asked, *(Kernel(name, nowhere, None, units) for name in solo))
    return Question(Site(span, "", Verdict.UNPROVEN, "", OPCODE, kernels=kernels, places=statements_of(span)), (asked,))


@pytest.fixture
def answer(project):
    def ask(files, *, guard=Guard.ARCH, build=None, **more):
        options = Options((project({"load.cuh": HELPER, **files}).root,), guard=guard)
        workspace = Workspace.open(options)
        (proof,) = nvcc_compiler(workspace, options, build or BuildOptions())([question(workspace, **more)])
        return proof

    return ask


def test_a_copy_is_local_if_it_is_so_in_every_unit(answer):
    proof = answer({name: INCLUDE + kernel(name=PAIR) for name in ("a.cu", "b.cu")})
    assert (proof.verdict, proof.units) == (Verdict.LOCAL, ("a.cu", "b.cu"))


def test_a_peer_in_one_unit_is_traced_to_its_line(answer):
    proof = answer({"a.cu": INCLUDE + kernel(name=PAIR), "b.cu": INCLUDE + kernel(REMOTE_CALL, PAIR)})
    assert proof.verdict is Verdict.REMOTE
    assert "`pair` in b.cu" in proof.reason
    assert ("b.cu", 5) in {(step.span.path, step.span.line) for step in proof.chains[0].steps if "mapa" in step.note}


@pytest.mark.parametrize(
    ("unit", "reason"),
    [
        (kernel(OFFSET_CALL, PAIR), "not shown local"),
        (kernel(name=PAIR) + "secret_t does_not_build();", "could not be built"),
        ('#include "generated.h"\n' + kernel(name=PAIR), "could not be built"),
        ("template <int N> " + kernel(name=PAIR) + kernel(name="alone"), "no unit compiles `pair`"),
        (kernel("", PAIR), "not in nvcc's PTX"),
    ],
    ids=["unbounded", "broken", "stand-in", "uninstantiated", "unused"],
)
def test_what_leaves_a_copy_unproven(answer, unit, reason):
    proof = answer({"k.cu": INCLUDE + unit}, solo=["alone"])
    assert (proof.verdict, reason in proof.reason) == (Verdict.UNPROVEN, True), proof.reason
    assert "secret_t" not in f"{proof.reason} {proof.advice}"


@pytest.mark.parametrize(
    ("condition", "guard", "verdict"),
    [
        ("!defined(__CUDA_ARCH_FEAT_SM120_ALL) && __CUDA_ARCH__ == 1200", Guard.ARCH, Verdict.REMOTE),
        ("__CUDA_ARCH__ > 1200", Guard.ARCH, Verdict.REMOTE),
        ("__CUDA_ARCH__ == 900", Guard.ARCH, Verdict.LOCAL),
        ("__CUDA_ARCH__ == 900", Guard.TOOLKIT, Verdict.REMOTE),
    ],
)
def test_every_target_that_the_guard_covers_counts(answer, condition, guard, verdict):
    body = f"{LOCAL_CALL}\n#if {condition}\n{REMOTE_CALL}\n#endif"
    assert answer({"k.cu": INCLUDE + kernel(body, PAIR)}, guard=guard).verdict is verdict


def test_a_named_target_does_not_hide_the_rest_of_sm_12x(answer):
    body = f"{LOCAL_CALL}\n#if __CUDA_ARCH__ > 1200\n{REMOTE_CALL}\n#endif"
    assert answer({"k.cu": INCLUDE + kernel(body, PAIR)}, build=BuildOptions(arch="sm_120")).verdict is Verdict.REMOTE


@pytest.mark.parametrize(("users", "verdict"), [(["pair.cu"], "unaffected"), (["pair.cu", "solo.cu"], "unproven")])
def test_a_dependencys_copy_is_unused_only_if_every_kernel_was_built(project, users, verdict):
    units = {"pair.cu": kernel(f"if (false) {LOCAL_CALL}", PAIR), "solo.cu": kernel()}
    include = '#include "third_party/lib/load.cuh"\n'
    made = project({"third_party/lib/load.cuh": HELPER, **{name: include + units[name] for name in users}})
    assert made.verdicts("third_party/lib/load.cuh") == [verdict]


def test_every_configuration_counts(answer):
    commands = [{"directory": ".", "file": "k.cu", "command": f"nvcc {flag} -c k.cu"} for flag in ("", "-DFAR")]
    unit = INCLUDE + kernel(f"{LOCAL_CALL}\n#ifdef FAR\n{REMOTE_CALL}\n#endif", PAIR)
    assert answer({"k.cu": unit, "compile_commands.json": json.dumps(commands)}).verdict is Verdict.REMOTE


@pytest.mark.parametrize(("call", "verdict"), [(OFFSET_CALL, "local"), ("load(*(void**)src, src, &bar);", "unproven")])
def test_a_solo_kernel_beside_it_only_has_to_raise_no_objection(answer, call, verdict):
    assert answer({"k.cu": INCLUDE + kernel(name=PAIR) + kernel(call, "alone")}, solo=["alone"]).verdict == verdict


def test_a_copy_that_is_placed_elsewhere_counts_in_a_kernel_that_shows_no_other(answer):
    both = INCLUDE + HELPER.replace("load", "other") + kernel(LOCAL_CALL + "other(buf + n, src, &bar);", PAIR)
    assert answer({"unit.cu": both}).verdict is Verdict.LOCAL
    assert "may be this one" in answer({"unit.cu": both.replace(LOCAL_CALL, "")}).reason


def test_a_macros_copy_may_be_any_of_its_form(project):
    """nvcc takes the second definition for both uses, since the first header is not read again."""
    macro = f"#pragma once\n#define LOAD(d, b) {COPY}\n"
    use = "LOAD((unsigned)__cvta_generic_to_shared(buf) + @, (unsigned)__cvta_generic_to_shared(&bar))"
    own = macro + "__device__ inline void load(void* buf, const void* src, char& bar) { " + use.replace("@", "0") + " }"
    top = INCLUDE.replace("load", "ring") + INCLUDE + INCLUDE.replace("load", "ring")
    body = "load(buf, src, (char&)bar);\n" + use.replace("@", "n")
    plan = planned(project({"ring.cuh": macro, "load.cuh": own, "k.cu": top + kernel(body, PAIR)}, git=False))
    assert [site.verdict for site in plan.sites] == [Verdict.UNPROVEN] * 2


def test_a_copy_with_no_line_may_be_any_site():
    copy = f"{OPCODE} [%r1], [%rd1], 16, [%r1];"
    ptx = f'.file 1 "k.cu"\n.entry k() {{\n.loc 1 3 0\n{copy}\n.loc 1 0 0\n{copy}\n}}'
    emitted = Emitted(ptx, Path)
    placed, merged = emitted.instances
    assert emitted.lookalikes([], [placed], placed.copy, ()) == [merged]


def test_what_stands_for_a_whole_unit_is_compiled_with_it_wherever_its_place_is():
    unit, header = (Source(Path(name), name, b"") for name in ("k.cu", "load.cuh"))
    kernels = (Kernel(name, Span(header, 0, 0), units=(unit,)) for name in ("k.cu", "pair"))
    assert list(map(Emitted("", Path).has, kernels)) == [True, False]


@pytest.mark.parametrize(
    ("condition", "statement", "verdict"),
    [
        ("__CUDA_ARCH__ == 1210", "#error not for this chip", "local"),
        ("__CUDA_ARCH__ == 1210", "int links = FLAGS_links;", "unproven"),
        ("__cplusplus > 201703L", "int links = FLAGS_links;", "unproven"),
    ],
)
def test_a_build_that_fails_for_an_empty_header_of_ours_may_still_be_made(answer, condition, statement, verdict):
    unit = f"#include <gflags/gflags.h>\n{INCLUDE}#if {condition}\n{statement}\n#endif\n{kernel(name=PAIR)}"
    assert answer({"a.cu": unit, "README.md": "It also builds as c++20."}).verdict == verdict


@pytest.mark.parametrize(
    ("setting", "condition", "verdict"),
    [
        ("options(x PRIVATE -std=c+" + "+20)", "__cplusplus > 201703", Verdict.LOCAL),
        ("options(x INTERFACE -std=c+" + "+20)", "__cplusplus > 201703", Verdict.REMOTE),
        ("definitions(x INTERFACE FAR_AWAY)", "FAR_AWAY", Verdict.REMOTE),
    ],
)
def test_a_unit_is_built_with_what_a_dependency_sets_for_its_users(answer, setting, condition, verdict):
    unit = INCLUDE + kernel(f"\n#if {condition}\n{REMOTE_CALL}\n#else\n{LOCAL_CALL}\n#endif\n", PAIR)
    assert answer({"a.cu": unit, "third_party/x/CMakeLists.txt": f"target_compile_{setting}\n"}).verdict == verdict


@pytest.mark.parametrize(
    ("top", "script", "statement"),
    [
        ("", "nvcc -std=c+" + '+"$STD"', "if (__cplusplus > 201703) far = 1;"),
        ("// It needs -std=c+" + "+20.\n", "", "if (__cplusplus > 201703) far = 1;"),
        ("", "nvcc -" + "G a.cu", "\n#ifdef __CUDACC_DEBUG__\nfar = 1;\n#endif"),
        ("", "nvcc -std=c+" + "+20 --use_fast" + "_math", "far = __cplusplus > 201703 && TINY == 0;"),
    ],
)
def test_a_unit_is_built_with_the_flags_that_any_text_spells(answer, top, script, statement):
    top += "#define TINY __fmul_rn(1e-20f, 1e-20f)\n"
    body = f"bool far = 0; {statement}\nif (far) {{ {REMOTE_CALL} }} else {LOCAL_CALL}"
    assert answer({"a.cu": top + INCLUDE + kernel(body, PAIR), "build.sh": script}).verdict is Verdict.REMOTE


def test_a_unit_that_asserts_under_another_name_is_built_both_ways(answer, monkeypatch):
    monkeypatch.delenv("NVCC_PREPEND_FLAGS", raising=False)  # `assert` needs the toolkit's headers
    body = f"bool far = 1; CHECK(!(far = 0));\nif (far) {{ {REMOTE_CALL} }} else {LOCAL_CALL}"
    unit = f"#include <assert.h>\n#define CHECK assert\n{INCLUDE}{kernel(body, PAIR)}"
    assert answer({"a.cu": unit}).verdict is Verdict.REMOTE


@pytest.mark.parametrize(("flag", "verdict"), [("OTHER_$(MODE)", Verdict.LOCAL), ("USE_$(MODE)", Verdict.UNPROVEN)])
def test_a_build_may_complete_the_name_of_a_librarys_switch(answer, flag, verdict):
    library = {"lib/cutlass/cutlass.h": "// NVIDIA\n#ifdef USE_PAIR\n#endif\n", "tools.sh": "FLAG=-" + f"D{flag}\n"}
    unit = f'#include "lib/cutlass/cutlass.h"\n{INCLUDE}{kernel(name=PAIR)}'
    assert answer({"a.cu": unit, **library}).verdict is verdict


def test_a_lone_return_in_a_ptx_file_counts_as_it_does_in_reports():
    text = f"// one\rtwo\n.entry k() {{\n{OPCODE} [%r1], [%rd1], 16, [%r1];\n}}"
    source = Source(Path("k.ptx").resolve(), "k.ptx", text.encode())
    place = Span(source, text.index(OPCODE), text.index(" [%r1]"))
    assert len(Emitted(text, Path, source.path).at([place])) == 1


def test_past_the_limit_no_compiler_starts(answer):
    files = {f"{number}.cu": INCLUDE for number in range(PROOF_UNITS + 1)}
    proof = answer(files, build=BuildOptions(nvcc=Path("/absent")))
    assert f"needs {PROOF_UNITS + 1} units" in proof.reason
    assert "--prove-with-nvcc" in proof.advice
    assert "no working nvcc" in answer(files, build=BuildOptions(nvcc=Path("/absent"), prove_with_nvcc=True)).reason


@pytest.mark.parametrize(("call", "verdict"), [(LOCAL_CALL, "local"), (REMOTE_CALL, "remote")])
def test_text_in_memory_is_compiled(call, verdict):
    workspace = Workspace.of([Source(Path("/source.cu"), "source.cu", (HELPER + kernel(call, PAIR)).encode())])
    (proof,) = nvcc_compiler(workspace, Options(()), BuildOptions(arch="sm_120a"))([question(workspace)])
    assert proof.verdict == verdict
