"""Each edit gets one outcome, and only those that pass are kept."""

import json
from dataclasses import replace

import pytest

from ptxfix._build.options import BuildOptions
from ptxfix._discreet import disclosed
from ptxfix._limits import PROOF_UNITS
from ptxfix._model import Basis, Guard, Unproven, Verdict
from ptxfix._report import evidence as report
from ptxfix._report.sections import as_markdown, as_text
from ptxfix._source import Edit, Span
from ptxfix._verify import search
from ptxfix._verify.evidence import Count, Fault, Outcome, Ownership, Sameness
from ptxfix._verify.plans import verify
from tests.verify.programs import COPY, HELPER, OPCODE, REMOTE_CALL, kernel, library, planned, verified, with_text

pytestmark = pytest.mark.slow

GUARD = "#if __CUDA_ARCH__ >= 1200\n"


def test_an_edit_is_verified_in_a_real_unit(project):
    made = project(library())
    before = made.snapshot()
    plan, evidence = verified(planned(made))

    (edit,), (unit,) = evidence.edits, evidence.units
    assert (edit.outcome, edit.units, edit.ptx_proof, edit.kernels_local) == (Outcome.UNIT, ("k.cu",), "local", 1)
    assert (unit.target, unit.affected, unit.new_warnings) == ("sm_120", Count(1, 0), ())
    assert dict(unit.other_targets) == {"sm_90a": Sameness.SOURCE, "sm_100a": Sameness.SOURCE}
    (family,) = unit.families
    assert (family.name, family.kernels) == ("k", Count(1, 0))
    assert family.registers.before > 0
    assert len(plan.fixes) == 1
    assert made.snapshot() == before

    assert "1 before, 0 after, of 1" in as_text(report.described(evidence))
    assert "- `k`, bulk_unicast: kernels 1 to 0, registers " in as_markdown(report.described(evidence))
    assert json.loads(json.dumps(report.as_json(evidence)))["units"][0]["affected"] == {"before": 1, "after": 0}


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        (f"{GUARD}(void)0;\n#endif\nasm volatile", "the call stays"),
        (f"{GUARD}no such code;\n#endif\nasm volatile", "no longer builds"),
        (f"{GUARD}{COPY.replace('::cluster', '::cta')} return;\n#else\n__trap();\n#endif\nasm volatile", "changed"),
    ],
)
def test_a_wrong_edit_fails_and_is_dropped(project, new, reason):
    plan = planned(project(library()))
    kept, evidence = verified(with_text(plan, plan.fixes[0], "asm volatile", f"\n{new}"))
    (edit,) = evidence.edits
    assert edit.outcome is Outcome.FAILED
    assert reason in edit.reason
    assert not kept.fixes


def test_a_failed_edit_does_not_take_its_neighbour_along(project):
    second = HELPER.replace("load", "fetch")
    plan = planned(project({"k.cu": HELPER + second + kernel("load(buf, src, &bar); fetch(buf, src, &bar);")}))
    kept, evidence = verified(with_text(plan, plan.fixes[0], "::cluster.global", "::cta.global.im2col"))
    assert [edit.outcome for edit in evidence.edits] == [Outcome.FAILED, Outcome.UNIT]
    assert kept.fixes == plan.fixes[1:]
    assert [(left.line, left.kernels) for left in evidence.left] == [(3, 1)]


def test_a_peers_address_in_the_ptx_fails_whatever_the_source_proof_said(project):
    plan = planned(project({"k.cu": HELPER + kernel(REMOTE_CALL)}))
    (site,) = plan.sites
    plan = replace(plan, sites=(replace(site, verdict=Verdict.LOCAL, basis=Basis.PROOF),))
    (edit,) = verified(with_text(plan, plan.sites[0], "::cluster", "::cta"))[1].edits
    assert (edit.outcome, edit.ptx_proof) == (Outcome.FAILED, Verdict.REMOTE)


def test_a_moved_line_number_is_no_change_and_the_toolkit_guard_keeps_the_machine_code(project):
    made = project({"k.cu": HELPER + kernel("load(buf, src, &bar); *(int*)src = __LINE__;")})
    assert set(dict(verified(planned(made))[1].units[0].other_targets).values()) == {Sameness.SOURCE}
    assert set(dict(verified(planned(made, guard=Guard.TOOLKIT))[1].units[0].other_targets).values()) == {Sameness.CODE}


def test_a_unit_with_another_suffix_is_built_if_a_script_compiles_it_as_cuda(project):
    files = {"k.cpp" if name == "k.cu" else name: text for name, text in library().items()}
    (edit,) = verified(planned(project(files | {"build.sh": "nvcc -x cu k.cpp"})))[1].edits
    assert (edit.outcome, edit.units) == (Outcome.UNIT, ("k.cpp",))


def test_the_target_is_one_that_emits_the_copy(project):
    made = project({"k.cu": HELPER + kernel("\n#ifdef __CUDA_ARCH_FEAT_SM120_ALL\nload(buf, src, &bar);\n#endif")})
    assert [unit.target for unit in verified(planned(made))[1].units] == ["sm_120a"]
    assert verified(planned(made), arch="sm_120")[1].edits[0].outcome is Outcome.PROBE


def test_a_unit_that_is_built_for_two_targets_counts_once(project):
    body = "load(buf, src, &bar);\n#ifdef __CUDA_ARCH_FEAT_SM120_ALL\nfetch(buf, src, &bar);\n#endif"
    made = project({"k.cu": HELPER + HELPER.replace("load", "fetch") + kernel(body)})
    assert [(unit.target, unit.affected) for unit in verified(planned(made))[1].units] == [("sm_120a", Count(1, 0))]


def test_a_dropped_setmaxnreg_is_counted(project):
    body = 'asm volatile("setmaxnreg.inc.sync.aligned.u32 232;"); load(buf, src, &bar);'
    made = project({"k.cu": HELPER + kernel(body, name="__launch_bounds__(384, 1) k")})
    (unit,) = verified(planned(made), arch="sm_120a")[1].units
    assert unit.dropped_setmaxnreg == Count(1, 0)


MACRO = "#define LOAD(dst, src, bar) { \\\n" + HELPER.split("\n", 1)[1].replace("\n", " \\\n", 2)
BARRIER = "#include <cuda/barrier>\nnamespace cde = cuda::device::experimental;\nusing namespace cuda;\n"
BAR = "__shared__ barrier<thread_scope_block> landed;\n"


@pytest.mark.parametrize(
    "source",
    [
        HELPER + kernel(),
        f'#define OP "{OPCODE}"\n' + HELPER.replace(f'"{OPCODE}', 'OP "') + kernel(),
        MACRO + kernel("LOAD(buf, src, &bar);"),
    ],
    ids=["asm", "string macro", "statement macro"],
)
def test_the_statement_stands_in_for_a_unit_that_did_not_build_before(project, source):
    kept, evidence = verified(planned(project({"k.cu": f"{source}at::Tensor f();\n"})), arch="sm_120")
    (edit,) = evidence.edits
    assert (edit.outcome, edit.units[0].partition(":")[0]) == (Outcome.PROBE, "the statement at k.cu")
    assert evidence.units[0].affected == Count(1, 0)
    assert ([unit for unit, _ in evidence.not_built], len(kept.fixes)) == (["k.cu"], 1)


def test_a_new_error_counts_in_a_unit_that_did_not_build_before(project):
    plan = planned(project({"k.cu": f"{HELPER}{kernel()}at::Tensor f();\n"}))
    _, evidence = verified(with_text(plan, plan.fixes[0], "asm volatile", "wait_here(); asm volatile"), arch="sm_120")
    (edit,) = evidence.edits
    assert edit.outcome is Outcome.FAILED
    assert ("wait_here" in edit.reason, "wait_here" in edit.reason.private) == (False, True)


def test_calls_into_libcudacxx_share_a_probe(project, all_headers):
    calls = (
        "cde::cp_async_bulk_tensor_2d_global_to_shared(buf, &Map::it, n + 1,\n0, landed);\n"
        "ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, buf, src, {n, 0}, &bar);"
    )
    made = project({"k.cu": BARRIER + kernel(BAR + calls), "none.cu": ""})
    _, evidence = verified(planned(made), units=(made.root / "none.cu",), arch="sm_120")
    assert [(edit.outcome, *edit.units) for edit in evidence.edits] == [(Outcome.PROBE, "2 statements of k.cu")] * 2
    assert evidence.units[0].affected == Count(1, 0)


def test_the_user_chooses_the_unit_and_may_refuse_a_probe(project):
    made = project(library(**{"longer.cu": '#include "load.cuh"\n' + kernel(name="longer"), "none.cu": ""}))
    assert verified(planned(made), units=(made.root / "longer.cu",))[1].edits[0].units == ("longer.cu",)
    kept, evidence = verified(planned(made), units=(made.root / "none.cu",), require_unit=True)
    assert (evidence.edits[0].outcome, kept.fixes) == (Outcome.UNVERIFIED, ())


def test_of_a_librarys_many_units_only_those_that_name_the_function_are_tried(project):
    others = {f"{number}.cu": '#include "load.cuh"\nvoid load();\n' for number in range(PROOF_UNITS + 1)}
    hidden = f"struct Tma {{ static {HELPER} }};\n" + kernel("Tma::load(*(void**)src, src, &bar);", "unproven")
    made = project({"load.cuh": hidden, **others})
    (edit,) = verified(planned(made, unproven=Unproven.TRAP))[1].edits
    assert (edit.outcome, f"build all {len(others)} units" in edit.reason) == (Outcome.PROBE, True)
    made.write({"k.cu": '#include "load.cuh"\n' + kernel("Tma::load(buf, src, &bar);")})
    made.commit()
    assert verified(planned(made, unproven=Unproven.TRAP))[1].edits[0].units == ("k.cu",)


def test_a_template_that_no_unit_instantiates_is_verified_in_a_unit_from_elsewhere(project):
    include = '#include "jit.cuh"\n'
    made = project({"jit.cuh": HELPER + "template <int N> " + kernel(), "index.cu": include, "host.cpp": include})
    built = []
    (edit,) = verify(planned(made), BuildOptions(), built.append)[1].edits
    assert (edit.outcome, "give --unit" in edit.reason, "host.cpp" in str(built)) == (Outcome.PROBE, True, False)
    elsewhere = project({"one.cu": include + "auto* instance = k<1>;\n"}, git=False, name="elsewhere")
    assert verified(planned(made), units=(elsewhere.root / "one.cu",))[1].edits[0].outcome is Outcome.UNIT


def test_many_units_that_fail_alike_are_not_all_tried(project, monkeypatch):
    monkeypatch.setattr(search, "PROOF_UNITS", 3)
    units = {f"{name}.cu": '#include "load.cuh"\n#include "bad.h"\n' + kernel(name=name) for name in "abcd"}
    made = project({"load.cuh": HELPER, "bad.h": "at::Tensor f();\n", **units})
    assert [unit for unit, _ in verified(planned(made), arch="sm_120")[1].not_built] == ["a.cu", "b.cu"]


@pytest.mark.parametrize(
    ("body", "basis", "passes"),
    [
        ("load(*(void**)src, src, &bar);", Basis.PROOF, False),
        ("__cluster_barrier_arrive(); __cluster_barrier_wait(); load(buf + n, src, &bar);", Basis.PROOF, False),
        ("__cluster_barrier_arrive(); __cluster_barrier_wait(); load(buf + n, src, &bar);", Basis.ASSUMED, True),
    ],
    ids=["solo", "cluster", "assumed"],
)
def test_the_ptx_must_bear_out_a_claim_of_proof(project, body, basis, passes):
    plan = planned(project({"k.cu": HELPER + kernel(body)}), unproven=Unproven.ASSUME)
    plan = replace(plan, sites=(replace(plan.sites[0], verdict=Verdict.LOCAL, basis=basis),))
    (edit,) = verified(plan)[1].edits
    assert (edit.outcome.passed, edit.fault) == (passes, None if passes else Fault.UNPROVEN)


def test_an_edit_that_claims_a_trap_and_has_none_fails(project):
    plan = planned(project({"k.cu": HELPER + kernel("load(*(void**)src, src, &bar);")}), unproven=Unproven.TRAP)
    (edit,) = verified(with_text(plan, plan.fixes[0], "::cluster", "::cta"))[1].edits
    assert (edit.fault, edit.reason) == (Fault.WRONG, "the trap check does not guard the copy")


def test_a_unit_for_hopper_is_built_without_its_wgmma(project):
    made = project({"k.cu": HELPER + kernel('load(buf, src, &bar); asm volatile("wgmma.fence.sync.aligned;");')})
    (edit,) = verified(planned(made))[1].edits
    assert (edit.outcome, edit.kernels_local) == (Outcome.UNIT, 1)
    assert "without its wgmma" in edit.reason


def test_an_edit_that_nothing_can_build_is_not_written(project):
    made = project({"k.cu": HELPER.replace("16, ", "%7, ") + kernel()})
    before = made.snapshot()
    result = made.run("apply", "--unproven", "assume", "--std", "c++17", "--arch", "sm_120")
    assert (result.exit_code, made.snapshot()) == (1, before)
    assert "it names %7, and has only 3 operands" in " ".join(result.stdout.split())


def test_what_is_left_is_named_and_no_saving_is_claimed(project):
    outside = project({"dep.cuh": HELPER.replace("load", "fetch")}, git=False, name="dependency")
    multicast = COPY.replace(OPCODE, f"{OPCODE}.multicast::cluster").replace('[%2];"', '[%2], 3;"')
    spread = kernel(f"unsigned d = n, b = n; {multicast}", "spread")
    made = project(
        {"k.cu": "#include <dep.cuh>\n" + HELPER + spread + kernel("load(buf, src, &bar); fetch(buf, src, &bar);")}
    )
    _, evidence = verified(planned(made, unproven=Unproven.ASSUME), nvcc_flags=(f"-I{outside.root}",))
    assert evidence.passed
    left = {(each.path, each.line, each.origin, each.kernels) for each in disclosed(evidence).left}
    assert str(outside.root) not in as_text(report.described(evidence))
    assert left == {("k.cu", 9, Ownership.REPOSITORY, 1), (f"{outside.root}/dep.cuh", 3, Ownership.DEPENDENCY, 1)}
    assert "no memory is saved yet" in " ".join(as_text(report.described(evidence)).split())


def test_a_few_of_many_units_unless_all_are_asked_for(project, monkeypatch):
    monkeypatch.setattr(search, "PROOF_UNITS", 3)
    more = {f"{name}.cu": '#include "load.cuh"\n' + kernel(name=name) for name in ("longer", "longest")}
    plan = planned(project(library(**more, **{"a.cu": '#include "load.cuh"\n'})))
    sample, whole = (verified(plan, all_units=each)[1] for each in (False, True))
    assert ([unit.name for unit in sample.units], sample.is_complete) == (["k.cu"], False)
    assert (whole.edits[0].units, whole.is_complete) == (("k.cu", "longer.cu", "longest.cu"), True)


def test_a_cluster_kernel_that_the_source_overlooked_in_another_unit_stops_the_edit(project):
    made = project(library())
    plan = planned(made)
    made.write({"later.cu": '#include "load.cuh"\n// the larger unit\n' + kernel(REMOTE_CALL, "pair")})
    kept, evidence = verified(plan)
    assert (evidence.edits[0].fault, kept.fixes) == (Fault.WRONG, ())
    assert "later.cu" in disclosed(evidence.edits[0].reason)


def test_an_edit_that_changes_another_instruction_too_fails(project):
    arrive = 'asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" :: "r"(n));'
    made = project(library() | {"k.cu": '#include "load.cuh"\n' + kernel() + kernel(arrive, "other")})
    plan = planned(made)
    (site,), source = plan.fixes, plan.fixes[0].kernels[0].span.source
    start = source.text.index(b"cluster.b64")
    wider = replace(site, edits=(*site.edits, Edit(Span(source, start, start + len("cluster")), b"cta")))
    _, evidence = verified(replace(plan, sites=(wider,), options=replace(plan.options, guard=Guard.NONE)))
    assert "was not judged" in evidence.edits[0].reason


def test_an_edit_that_brings_a_warning_fails_where_the_build_allows_none(project):
    plan = planned(project(library(Makefile="all:\n\tnvcc -Werror all-warnings k.cu\n")))
    _, evidence = verified(with_text(plan, plan.sites[0], COPY, f"int unused; {COPY.replace('cluster', 'cta')}"))
    assert "has a new warning" in evidence.edits[0].reason
