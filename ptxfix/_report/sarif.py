"""SARIF 2.1.0, for code scanning and editors."""

import base64
import hashlib
import json
import os
import re
from collections import Counter
from typing import Any
from urllib.parse import quote

from ptxfix import __version__
from ptxfix._model import Chain, Plan, Site
from ptxfix._report.alerts import Alert, alerts
from ptxfix._report.public import public
from ptxfix._report.text import printable
from ptxfix._source import Edit, Span, in_order, readable

Json = dict[str, Any]

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ROOT = "%SRCROOT%"
_HASHED = 100


def render(plan: Plan) -> str:
    plan = public(plan)
    found = list(alerts(plan))
    rules = sorted({alert.site.rule for alert in found})
    fingerprints = _fingerprints(plan)
    run = {
        "tool": {
            "driver": {"name": "ptxfix", "version": __version__, "rules": [_rule(plan, rule) for rule in rules]},
        },
        "originalUriBaseIds": {_ROOT: {"description": {"text": "The top of the repository"}}},
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": _notifications(plan)}],
        "results": [_result(alert, fingerprints[alert.site]) for alert in found],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _fingerprints(plan: Plan) -> dict[Site, str]:
    """Names that outlast moved lines and changed verdicts. Users' dismissed alerts hang on them, so they are fixed."""
    seen: Counter[str] = Counter()
    fingerprints = {}
    for site in sorted(plan.sites, key=lambda site: site.span.start):
        identity = json.dumps([site.span.path, site.function, site.opcode])
        seen[identity] += 1
        fingerprints[site] = f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}:{seen[identity]}"
    return fingerprints


def _line_hash(span: Span) -> str:
    """The only fingerprint that code scanning reads. Its upload step warns of any value but the one that it computes.

    That is a polynomial of the 100 UTF-16 units from the line's start on, less blanks, and a count among equal lines.
    """
    text = re.sub(r"\r\n?", "\n", readable(span.source.text)).replace(" ", "").replace("\t", "") + "\uffff"
    starts = [0, *(found.end() for found in re.finditer("\n", text))]
    windows = [text[start : start + _HASHED].ljust(_HASHED, "\0") for start in starts[: span.line]]
    value = 0
    for unit in memoryview(windows[-1].encode("utf-16")).cast("H")[1 : _HASHED + 1]:
        value = (37 * value + unit) % 2**64
    return f"{value:x}:{windows.count(windows[-1])}"


def _rule(plan: Plan, rule: str) -> Json:
    reason = {"text": " ".join(plan.reasons.get(rule, rule).split())}
    summary = {"text": reason["text"].partition(". ")[0]}
    return {"id": rule, "shortDescription": summary, "fullDescription": reason, "help": reason}


def _notifications(plan: Plan) -> list[Json]:
    skipped = [
        {
            "message": _message(f"Not checked: {reason}"),
            "locations": [{"physicalLocation": {"artifactLocation": _artifact(path)}}],
        }
        for path, reason in plan.skipped
    ]
    return [*skipped, *({"message": _message(warning)} for warning in plan.warnings)]


def _result(alert: Alert, fingerprint: str) -> Json:
    site = alert.site
    result: Json = {
        "ruleId": site.rule,
        "level": alert.level,
        "message": _message(alert.message),
        "locations": [_location(site.span)],
        "partialFingerprints": {"ptxfixSite/v1": fingerprint, "primaryLocationLineHash": _line_hash(site.span)},
        "properties": {"verdict": site.verdict},
    }
    if flows := [_code_flow(chain) for chain in site.chains if chain.steps]:
        result["codeFlows"] = flows
    if site.edits:
        result["fixes"] = [_fix(site)]
    return result


def _code_flow(chain: Chain) -> Json:
    """A chain runs from the copy back to the address's origin, and a code flow the way that the program does."""
    steps = [{"location": _location(step.span) | {"message": _message(step.note)}} for step in reversed(chain.steps)]
    return {"message": _message(f"Where the {chain.operand} comes from"), "threadFlows": [{"locations": steps}]}


def _fix(site: Site) -> Json:
    replacements: dict[str, list[Json]] = {}
    # Replacements are made one after another. From the last to the first, none of them moves the next.
    for edit in reversed(in_order(site.edits)):
        replacements.setdefault(edit.span.path, []).append(_replacement(edit))
    changes = [{"artifactLocation": _artifact(path), "replacements": each} for path, each in replacements.items()]
    return {"description": _message("Copy into `.shared::cta`"), "artifactChanges": changes}


def _replacement(edit: Edit) -> Json:
    span = edit.span
    try:
        span.source.text.decode()
    except UnicodeDecodeError:  # in an encoding that we do not know, only bytes are exact
        return {
            "deletedRegion": {"byteOffset": span.start, "byteLength": span.end - span.start},
            "insertedContent": {"binary": base64.b64encode(edit.text).decode()},
        }
    return {"deletedRegion": _region(span), "insertedContent": {"text": edit.text.decode()}}


def _location(span: Span) -> Json:
    return {"physicalLocation": {"artifactLocation": _artifact(span.path), "region": _region(span)}}


def _artifact(path: str) -> Json:
    return {"uri": quote(os.fsencode(path)), "uriBaseId": _ROOT}


def _region(span: Span) -> Json:
    end = span._replace(start=span.end)
    return {"startLine": span.line, "startColumn": span.column, "endLine": end.line, "endColumn": end.column}


def _message(text: str) -> Json:
    """In SARIF's plain text, `{0}` is a placeholder and `[a](b)` a link."""
    return {"text": printable(text).replace("{", "{{").replace("}", "}}").replace("](", "] (")}
