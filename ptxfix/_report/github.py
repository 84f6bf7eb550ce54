"""Workflow commands, which GitHub Actions shows as annotations on the changed lines, and the job's summary."""

from typing import NamedTuple

from ptxfix._model import Plan
from ptxfix._report import markdown
from ptxfix._report.alerts import Alert, alerts
from ptxfix._report.public import public
from ptxfix._report.text import printable, shortened

# The runner keeps the first 10 annotations of each level, and 4,096 UTF-16 units of each. A summary may have 1 MiB.
_MOST_ANNOTATIONS = 10
_MESSAGE_BYTES = 2 * 4096
_SUMMARY_ROWS = 500
_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_MESSAGE_ESCAPES = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | {":": "%3A", ",": "%2C"}


class _Annotation(NamedTuple):
    level: str
    lines: list[str]
    properties: dict[str, object]


def render(plan: Plan) -> tuple[str, str]:
    """The commands, with what fails the check first, and Markdown that lists all."""
    plan = public(plan)
    everything = [
        *map(_of_alert, sorted(alerts(plan), key=lambda alert: (not alert.site.is_open, not alert.site.fixable))),
        *(_Annotation("warning", [warning], {}) for warning in plan.warnings),
        *(_Annotation("warning", [f"Not checked: {reason}"], {"file": path}) for path, reason in plan.skipped),
    ]
    commands: list[str] = []
    rows: list[tuple[str, ...]] = []
    for level in _LEVELS.values():
        annotations = [each for each in everything if each.level == level]
        rows += map(_row, annotations)
        if (more := len(annotations) - _MOST_ANNOTATIONS + 1) > 1:
            annotations[-more:] = [_Annotation(level, [f"{more:,} more are in the job's summary."], {})]
        commands += map(_command, annotations)
    table = markdown.table(("Level", "Place", "Finding"), rows[:_SUMMARY_ROWS])
    rest = f"\n`ptxfix check` lists {len(rows) - _SUMMARY_ROWS:,} more.\n" if len(rows) > _SUMMARY_ROWS else ""
    return "\n".join(commands), f"## ptxfix\n\n{table}\n{rest}" if rows else ""


def _of_alert(alert: Alert) -> _Annotation:
    site = alert.site
    lines = [alert.message]
    for chain in shortened(site):
        lines += ["", f"The {chain.operand}:", *(f"  {step.span}: {step.note}" for step in chain.steps)]
    place = {"file": site.span.path, "line": site.span.line, "col": site.span.column, "title": f"ptxfix ({site.rule})"}
    return _Annotation(_LEVELS[alert.level], lines, place)


def _row(annotation: _Annotation) -> tuple[str, ...]:
    place = ":".join(str(value) for key, value in annotation.properties.items() if key in ("file", "line"))
    return annotation.level, markdown.code(place[:300]), markdown.text(annotation.lines[0][:600])


def _command(annotation: _Annotation) -> str:
    named = annotation.properties | {"title": annotation.properties.get("title", "ptxfix")}
    properties = ",".join(f"{key}={printable(_escaped(str(value), _PROPERTY_ESCAPES))}" for key, value in named.items())
    message = "\n".join(map(printable, annotation.lines)).encode("utf-16-le")[:_MESSAGE_BYTES]
    return f"::{annotation.level} {properties}::{_escaped(message.decode('utf-16-le', 'ignore'), _MESSAGE_ESCAPES)}"


def _escaped(text: str, escapes: dict[str, str]) -> str:
    return text.translate(str.maketrans(escapes))
