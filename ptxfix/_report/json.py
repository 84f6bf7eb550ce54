"""A plan as JSON. Fields may be added to version 1, and none is ever removed or changed."""

import json
from typing import Any

from ptxfix._model import ASSUMPTIONS, Plan, Site
from ptxfix._source import Span


def render(plan: Plan) -> str:
    report = {
        "version": 1,
        "root": str(plan.root),
        "sites": [_site(site) for site in plan.sites],
        "skipped": [{"path": each.path, "reason": each.reason} for each in plan.skipped],
        "warnings": plan.warnings,
        "assumptions": ASSUMPTIONS,
    }
    return json.dumps(report, indent=2)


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
        "assumptions": site.assumptions,
        "chains": [
            {"operand": chain.operand, "steps": [{**_place(step.span), "note": step.note} for step in chain.steps]}
            for chain in site.chains
        ],
    }


def _place(span: Span) -> dict[str, Any]:
    return {"path": span.path, "line": span.line, "column": span.column}
