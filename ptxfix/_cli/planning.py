"""Plan and verify with nvcc. The code that compiles is loaded only when a site needs it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ptxfix import _engine
from ptxfix._build.options import BuildOptions
from ptxfix._cli.output import progress
from ptxfix._discreet import disclosed
from ptxfix._model import Compile, Options, Plan, Proof, Question
from ptxfix._workspace import Workspace

if TYPE_CHECKING:
    from ptxfix._verify.evidence import Evidence


def planned(options: Options, build: BuildOptions, extent: Compile, workspace: Workspace | None = None) -> Plan:
    program = workspace or Workspace.open(options)
    # A run that builds every unit has no reason to stop at a number of them.
    build = replace(build, prove_with_nvcc=True) if extent is Compile.ALL else build

    def compiler(questions: Sequence[Question]) -> Sequence[Proof]:
        from ptxfix._proof.compiled import nvcc_compiler

        with progress() as tick:
            return nvcc_compiler(program, options, build, tick)(questions)

    plan = _engine.plan_workspace(program, options, None if extent is Compile.NONE else compiler)
    if extent is not Compile.ALL:
        return plan
    from ptxfix._verify.survey import surveyed

    with progress() as tick:
        return surveyed(plan, program, build, tick)


def verified(plan: Plan, build: BuildOptions) -> "tuple[Plan, Evidence]":
    """The plan less its failed and unverified edits, and the evidence."""
    from ptxfix._verify.plans import verify

    with progress() as tick:
        return verify(plan, build, tick)


def for_the_terminal(plan: Plan) -> Plan:
    """With what the compiler said. Only the texts are visited, since a site leads to all of the program."""
    sites = (
        replace(site, reason=disclosed(site.reason), advice=disclosed(site.advice), units=disclosed(site.units))
        for site in plan.sites
    )
    return replace(plan, sites=tuple(sites), skipped=disclosed(plan.skipped), survey=disclosed(plan.survey))
