"""Corners of C++ in which a peer's address hides, or in which a local one looks like a peer's."""

import re

import pytest

from tests.corpus import planned
from tests.proof.batch import batches, compiled
from tests.proof.hard_programs import PROGRAMS, with_parts
from tests.proof.program import Label
from tests.proof.scoring import from_both, from_ptx, from_source, solo_or_not

WITH_NO_COMPILER = {
    Label.REMOTE: {"remote", "unproven"},
    Label.SOLO: {"local"},
    Label.CLUSTER: {"local", "unproven"},
    Label.UNPROVABLE: {"unproven"},
}
# The others each need their own run of nvcc: `python -m benchmarks.generated ptx hard` has them too.
BATCHES = {batch[0].name: batch for batch in batches(PROGRAMS.values(), len(PROGRAMS)) if len(batch) > 1}


@pytest.mark.parametrize("name", PROGRAMS)
def test_with_no_compiler_solo_kernels_are_proved_and_no_remote_one(name):
    outcome = from_source(PROGRAMS[name])
    assert outcome.verdict in WITH_NO_COMPILER[outcome.program.label], outcome.reason


@pytest.mark.slow
@pytest.mark.parametrize("first", BATCHES)
def test_ptx_alone_proves_the_cluster_kernels_and_agrees_on_which_are_solo(first, tmp_path):
    modules = compiled(BATCHES[first], tmp_path)
    outcomes = from_ptx(BATCHES[first], modules)
    assert [str(each) for each in outcomes + solo_or_not(BATCHES[first], modules) if each.is_wrong] == []
    assert [str(each) for each in outcomes if each.program.label is Label.CLUSTER and each.verdict != "local"] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, each in PROGRAMS.items() if each.kinds == ("builds",)])
def test_check_with_nvcc_speaks_for_no_build_but_its_own(name, tmp_path):
    """Each by itself, since one build that differs would stop the proof of a whole batch."""
    (outcome,) = from_both([PROGRAMS[name]], tmp_path)
    assert not outcome.is_wrong, outcome.reason


@pytest.mark.parametrize(
    "use",
    [
        "#define CALL cuda::ptx::cp_async_bulk\nCALL(",
        "#define CALL cp_async_bulk\ncuda::ptx::CALL(",
        "#define ELECTED(f, ...) if (threadIdx.x == 0) f(__VA_ARGS__)\nELECTED(cuda::ptx::cp_async_bulk, ",
    ],
)
def test_a_libcudacxx_function_that_a_macro_calls_is_named(use):
    code = f"@KERNEL\n{use}cuda::ptx::space_cluster, cuda::ptx::space_global, smem, src, 16, &bar);\n}}"
    (skipped,) = planned({"k.cu": with_parts(code).encode()}).skipped
    assert "`cp_async_bulk`" in skipped.reason


@pytest.mark.parametrize(("condition", "verdicts"), [("kNew", ["local"]), ("__cccl_ptx_isa >= 860", [])])
def test_a_choice_of_tags_is_a_site_unless_only_old_toolkits_get_the_cluster_form(condition, verdicts):
    tag = f"std::conditional_t<{condition}, cuda::ptx::space_shared_t, cuda::ptx::space_cluster_t>{{}}"
    call = f"cuda::ptx::cp_async_bulk({tag}, cuda::ptx::space_global, smem, src, 16, &bar);"
    plan = planned({"k.cu": with_parts(f"constexpr bool kNew = false;\n@KERNEL\n{call}\n}}").encode()})
    assert [site.verdict for site in plan.sites] == verdicts


@pytest.mark.parametrize("name", [b"ptx::cp_async_##op", b"op##_async", b"memcpy_##op"])
def test_a_libcudacxx_name_that_is_pasted_together_is_named(name):
    (skipped,) = planned({"k.cu": b"#define ASYNC(op) cuda::%b\n" % name}).skipped
    assert "line 1 pastes" in skipped.reason


def test_a_tag_that_a_using_declaration_brings_in_is_replaced_by_a_qualified_one():
    call = "cuda::ptx::cp_async_bulk(space_cluster, cuda::ptx::space_global, smem, src, 16, &bar);"
    plan = planned({"k.cu": with_parts(f"using cuda::ptx::space_cluster;\n@KERNEL\n{call}\n}}").encode()})
    assert b"(::cuda::ptx::space_shared, " in plan.changes[0].new_data


@pytest.mark.parametrize("coordinate", ["{}", "c..."])
def test_a_coordinate_that_cannot_be_cast_gets_no_edit(coordinate):
    call = f"cuda::device::experimental::cp_async_bulk_tensor_1d_global_to_shared(smem, src, {coordinate}, bar);"
    (site,) = planned({"k.cu": with_parts(f"@KERNEL\n{call}\n}}").encode()}).sites
    assert (site.verdict, site.edits) == ("local", ())


def test_a_macro_that_a_pasted_name_uses_for_a_peer_is_edited_only_where_it_is_local():
    copy = '"cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];"'
    code = f"""@INCLUDES @PEER @U32
#define COPY_bulk(d) asm volatile({copy} :: "r"(u32(d)), "l"(src), "r"(u32(&bar)))
#define COPY(kind, d) COPY_##kind(d)
@KERNEL
  COPY(bulk, peer(smem));
}}
__global__ void alone(const void* src) {{ __shared__ int4 own; __shared__ uint64_t bar; COPY_bulk(&own); }}
"""
    plan = planned({"k.cu": with_parts(code).encode()})
    assert [site.verdict for site in plan.sites] == ["remote", "local"]
    assert all(edit.span.line > plan.sites[0].span.line for edit in plan.sites[1].edits)


@pytest.mark.parametrize("outer", ["NV_IF_TARGET(NV_IS_DEVICE,\n({};))", "assert(([&] {{\n{}; return true; }}()));"])
def test_a_macros_copy_inside_a_toolkit_macro_is_sought_at_that_macros_lines(outer):
    """nvcc gives it the first of them."""
    copy = '"cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];"'
    macro = f'#define COPY(d) asm volatile({copy} :: "r"(u32(d)), "l"(src), "r"(u32(&bar)))'
    code = with_parts(f"@U32\n{macro}\n@KERNEL\n{outer.format('COPY(smem)')}\n}}")
    ((place,),) = (site.places for site in planned({"k.cu": code.encode()}).sites)
    assert place.text.decode() == outer.format("COPY(smem)").removesuffix(";")


@pytest.mark.parametrize(
    "name",
    [
        "barrier-by-a-flag-in-tox-ini",
        "braces-under-a-flag",
        "constant-that-a-benchmark-rewrites",
        "constant-that-cmake-generates",
        "mapping-where-char-is-unsigned",
        "mask-that-sed-changes-in-a-variable-file",
        "packing-by-a-header-under-a-flag",
        "print-under-a-flag-takes-the-if",
        "second-enumerator-that-a-sweep-rewrites",
        "rank-stepped-in-a-print-that-a-workflow-turns-on",
        "header-that-rsync-replaces-in-a-cluster-kernel",
    ],
)
def test_what_differs_between_builds_is_not_left_to_one_build(name):
    (site,) = planned(PROGRAMS[name].data).sites
    assert "may change it" in site.reason


MAPS = re.compile(rb"p = peer\(p\); b = peer\(b\);|map_all\(a, 2, 1\);|a = to_rank\(a, 1\);")
SWITCHED = [name for name, each in PROGRAMS.items() if each.kinds == ("switched",)]
MAPPING = [name for name in SWITCHED if MAPS.search(PROGRAMS[name].data["k.cu"])]
# These differ only by the standard, which is built, or by a macro that belongs to a header or to the compiler.
LEFT_TO_THE_TRACE = ("standard", "given-with-d", "toolkit-overload")


@pytest.mark.parametrize("name", MAPPING)
def test_no_build_overrules_a_mapping_that_the_trace_sees(name):
    (site,) = planned(PROGRAMS[name].data).sites
    assert ("a peer's address may reach" in site.reason, "PTX can settle it" in site.advice) == (True, False)


@pytest.mark.parametrize("name", [name for name in SWITCHED if not any(each in name for each in LEFT_TO_THE_TRACE)])
def test_where_the_trace_sees_no_mapping_another_build_is_still_noticed(name):
    (site,) = planned({path: MAPS.sub(b"++n;", text) for path, text in PROGRAMS[name].data.items()}).sites
    assert (site.verdict == "local", "PTX can settle it" in site.advice) == (False, False), site.reason
