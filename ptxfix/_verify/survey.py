"""`check --compile all`: build the project's own units, and trace each kernel that makes the call to its line."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ptxfix._binary.names import family
from ptxfix._build.builds import Builds, open_builds
from ptxfix._build.options import BuildOptions, Progress
from ptxfix._discreet import Discreet, joined, say, withheld
from ptxfix._model import CompiledCall, Exemption, Kernel, Plan, Site, Skipped, Survey, Verdict
from ptxfix._proof.compiled import objection
from ptxfix._proof.emitted import Instance
from ptxfix._source import Source, Span
from ptxfix._verify.excerpt import places_of, statements_of
from ptxfix._verify.trial import Binary, assembled
from ptxfix._workspace import Workspace


def surveyed(plan: Plan, workspace: Workspace, build: BuildOptions, progress: Progress) -> Plan:
    """The plan with the calls, and with a site for each that the source did not show."""
    with open_builds(workspace.project, plan.options, build, progress) as builds:
        candidates = (
            each for each in workspace.sources if each.path.suffix.lower() == ".cu" or each.path in builds.listed
        )
        own = (each for each in candidates if workspace.is_selected(each) and not workspace.dependency(each))
        units = list(filter(None, map(workspace.load, build.units))) or list(own)
        surveyor = _Surveyor(builds, workspace, plan)
        found = builds.each(surveyor.findings_in, units, lambda unit: f"compiling {unit.name}")
    findings = [each for of_unit in found for each in of_unit]
    calls = dict.fromkeys(each for each in findings if isinstance(each, CompiledCall))
    skipped = [each for each in findings if isinstance(each, Skipped)]
    added = {_line(site.span): site for site in reversed(findings) if isinstance(site, Site)}
    sites = list(added.values())
    for site in plan.sites:
        if site.dependency and site.exemption:  # names said which kernels may reach it, and now the builds say
            reaching = tuple(sorted(surveyor.reaching.get(site.key, ()), key=lambda kernel: kernel.name))
            sites.append(replace(site, kernels=reaching or (site.kernels if skipped else ())))
        elif site.exemption is not Exemption.LIBRARY or _line(site.span) not in added:
            sites.append(site)
    return replace(
        plan,
        sites=tuple(sorted(sites, key=lambda site: (site.span.path, site.span.start))),
        skipped=(*plan.skipped, *skipped),
        survey=Survey(str(builds.nvcc), len(units), len(skipped), tuple(calls)),
    )


def _line(span: Span) -> tuple[str, int]:
    return span.path, span.line


class _Surveyor:
    def __init__(self, builds: Builds, workspace: Workspace, plan: Plan) -> None:
        self._builds = builds
        self._workspace = workspace
        self._ruled = {_line(site.span): site for site in plan.sites if site.exemption is Exemption.LIBRARY}
        copies = (site for site in plan.sites if site.exemption is not Exemption.LIBRARY)
        self._copies = [(site, places_of(site)) for site in copies if site.verdict is not Verdict.UNAFFECTED]
        self.reaching: dict[str, set[Kernel]] = {}  # by `Site.key`

    def findings_in(self, unit: Source) -> list[CompiledCall | Site | Skipped]:
        builds = self._builds
        target = builds.main_target(unit.path)
        coverage = builds.build_all(unit.path, target)
        built = coverage.builds or [builds.build(unit.path, target)]
        binaries = [assembled(builds, each.unit, each.ptx, target) for each in built if not each.failure]
        lacking = (Discreet(f"sm_12x lacks its {', '.join(each.omitted)}") for each in binaries if each.omitted)
        gap = next(filter(None, (built[0].failure, coverage.gap, *(each.failure for each in binaries), *lacking)), None)
        skipped = [Skipped(unit.name, say("it was not compiled in full: {}", gap))] if gap else []
        return [*(each for binary in binaries if not binary.omitted for each in self._found(binary, unit)), *skipped]

    def _found(self, binary: Binary, unit: Source) -> Iterator[CompiledCall | Site]:
        emitted, tracked = binary.emitted, self._builds.tracked
        spelled = {
            instance: site
            for site, places in self._copies
            for instance in emitted.at(places, unicast="multicast" not in site.opcode)
        }
        for instance in emitted.instances:
            copy, is_unicast = spelled.get(instance), instance.copy.is_unicast_load
            span, library = self._traced(instance, unit, copy)
            site = Site(span, "cluster-copy", Verdict.UNPROVEN, "", instance.copy.instruction.opcode)
            if instance.is_cluster_form and (instance.root.name in binary.affected or not instance.root.is_kernel):
                kernel = tracked.quote(family(instance.root.name), "a kernel")
                yield CompiledCall(kernel, tracked.path(unit.path), span, library, not is_unicast)
                if copy:
                    self.reaching.setdefault(copy.key, set()).add(Kernel(kernel, span, units=(unit,)))
                if is_unicast and (library or not copy):
                    yield _as_call(self._ruled.get(_line(span), site), kernel, library, copy)
            elif is_unicast and not instance.is_cluster_form and not (copy and copy.is_error):
                judgement = emitted.judgement(instance)
                if judgement.verdict is Verdict.REMOTE:
                    reason = objection(judgement, self._builds, unit.path)
                    yield replace(site, rule="peer-in-cta-copy", verdict=Verdict.REMOTE, reason=reason, is_error=True)

    def _traced(self, instance: Instance, unit: Source, copy: Site | None) -> tuple[Span, Discreet]:
        """The project's innermost line that leads to a copy; and the copy's own, if that is a library's."""
        if copy and self._own(copy.span.source.path):
            return copy.span, Discreet()
        spans = [line.span(self._own(line.path)) for line in instance.lines]
        span = next(filter(None, spans), Span(unit, 0, 0))  # with none, the unit only launches a library's kernel
        if not spans or spans[0]:
            return span, Discreet()
        path, number = instance.lines[0]
        if line := instance.lines[0].span(self._workspace.load(path)):  # nvcc may name any line of a statement
            number = min(each.line for each in (line, *statements_of(line)))
        return span, say("{}:{}", self._builds.tracked.path(path, "a header"), number)

    def _own(self, path: Path) -> Source | None:
        source = self._workspace.load(path) if path.is_relative_to(self._builds.root) else None
        return None if source is None or self._workspace.dependency(source) else source


def _as_call(site: Site, kernel: Discreet, library: Discreet, copy: Site | None) -> Site:
    """`site` has the cure, where a library's rule spoke of this line. `copy` is the site in the library."""
    reason = joined(", through ", [say("`{}` makes the driver call here", kernel), library])
    site = replace(site, reason=reason, exemption=Exemption.LIBRARY)
    if copy and copy.dependency and copy.exemption in (Exemption.VENDORED, Exemption.SUBMODULE):
        header = withheld(shlex.quote(os.path.relpath(copy.span.source.path)), "HEADER")
        return replace(site, advice=say("`ptxfix apply {}` fixes that copy for this project", header))
    return site
