"""Workflow commands, which GitHub Actions shows as annotations on the changed lines."""

from ptxfix._model import Plan
from ptxfix._report.alerts import Alert, alerts
from ptxfix._report.text import printable

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
_MESSAGE_ESCAPES = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | {":": "%3A", ",": "%2C"}


def render(plan: Plan) -> str:
    return "".join(
        [
            *map(_annotation, alerts(plan)),
            *(_command("warning", [f"Not checked: {reason}"], file=path) for path, reason in plan.skipped),
            *(_command("warning", [warning]) for warning in plan.warnings),
        ]
    )


def _annotation(alert: Alert) -> str:
    site = alert.site
    lines = [alert.message]
    for chain in site.chains:
        lines += ["", f"The {chain.operand}:", *(f"  {step.span}: {step.note}" for step in chain.steps)]
    place = {"file": site.span.path, "line": site.span.line, "col": site.span.column}
    return _command(_COMMANDS[alert.level], lines, title=f"ptxfix ({site.rule})", **place)


def _command(name: str, lines: list[str], title: str = "ptxfix", **place: object) -> str:
    properties = ",".join(f"{key}={_property(str(value))}" for key, value in (place | {"title": title}).items())
    message = "\n".join(map(printable, lines)).translate(str.maketrans(_MESSAGE_ESCAPES))
    return f"::{name} {properties}::{message}\n"


def _property(value: str) -> str:
    return printable(value.translate(str.maketrans(_PROPERTY_ESCAPES)))
