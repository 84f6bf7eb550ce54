"""A plan as JSON. Fields may be added to version 1, and none is ever removed or changed."""

import json
from io import StringIO
from typing import Any

from ptxfix._model import ASSUMPTIONS, Kernel, Plan, Site, Step, Survey
from ptxfix._source import Span


def render(plan: Plan) -> str:
    report = {
        "version": 1,
        "root": str(plan.root),
        "sites": plan.sites,
        "skipped": [{"path": each.path, "reason": each.reason} for each in plan.skipped],
        "warnings": plan.warnings,
        "assumptions": ASSUMPTIONS,
        "compiled": plan.survey and _survey(plan.survey),
    }
    text = StringIO()  # `dumps` holds every token at once, which takes several times the memory
    json.dump(report, text, indent=2, default=_site)
    return text.getvalue()


def _survey(survey: Survey) -> dict[str, Any]:
    calls = [
        {"kernel": kernel, "unit": unit, **_place(span), "library": library or None, "multicast": is_multicast}
        for kernel, unit, span, library, is_multicast in survey.calls
    ]
    return {"compiler": survey.compiler, "units": survey.units, "incomplete": survey.incomplete, "calls": calls}


def _site(site: Site) -> dict[str, Any]:
    return {
        **_place(site.span),
        "rule": site.rule,
        "verdict": site.verdict,
        "reason": site.reason,
        "fixable": site.fixable,
        "open": site.is_open,
        "opcode": site.opcode,
        "function": site.function or None,
        "basis": site.basis,
        "exemption": site.exemption,
        "origin": site.origin or None,
        "advice": site.advice or None,
        "assumptions": site.facts,
        "fixed": site.is_fixed,
        "kernels": [_kernel(kernel) for kernel in site.kernels],
        "units": site.units,
        "chains": [{"operand": chain.operand, "steps": [_step(step) for step in chain.steps]} for chain in site.chains],
    }


def _kernel(kernel: Kernel) -> dict[str, Any]:
    construct = kernel.construct and _step(kernel.construct)
    return {
        "name": kernel.name,
        **_place(kernel.span),
        "construct": construct,
        "units": [unit.name for unit in kernel.units],
    }


def _step(step: Step) -> dict[str, Any]:
    return {**_place(step.span), "note": step.note}


def _place(span: Span) -> dict[str, Any]:
    return {"path": span.path, "line": span.line, "column": span.column}
