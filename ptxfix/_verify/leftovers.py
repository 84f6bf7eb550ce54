"""What is left: each copy that keeps the cluster form, since one is enough to cost the whole reservation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ptxfix._model import Exemption, Site, Verdict
from ptxfix._ptx.bulk import bulk_copies
from ptxfix._verify.emitted import Instance
from ptxfix._verify.evidence import Leftover, Origin
from ptxfix._verify.revision import Subject
from ptxfix._verify.scratch import Scratch
from ptxfix._verify.trial import Trial

_FOREIGN = (Exemption.VENDORED, Exemption.SUBMODULE)


def keeps_the_call(site: Site) -> bool:
    """Whether the site, as it stands, would make the syscall on sm_12x."""
    if site.verdict is Verdict.CLUSTER:
        return "multicast" in site.opcode and "cta_group" not in site.opcode
    return site.verdict is not Verdict.UNAFFECTED and not site.is_error


def leftovers(trials: Sequence[Trial], staying: Mapping[Subject, Site], scratch: Scratch) -> tuple[Leftover, ...]:
    kernels: dict[Leftover, set[tuple[str, str]]] = {_of_site(site): set() for site in staying.values()}
    origins: dict[Leftover, Origin] = {}
    for trial in trials:
        for instance, sites in _remaining(trial, staying):
            same = [site for site in sites if _modifiers(site.opcode) == set(instance.copy.modifiers)]
            left = _of_site((same or sites)[0]) if sites else _of_instance(instance, scratch)
            kernels.setdefault(left, set()).add((trial.unit.name, instance.kernel.name))
            if instance.lines and instance.lines[0].is_libcudacxx:
                origins[left] = Origin.LIBCUDACXX
    found = (
        replace(left, origin=origins.get(left, left.origin), kernels=len(holders)) for left, holders in kernels.items()
    )
    return tuple(sorted(found, key=lambda left: (not left.kernels, left.path, left.line)))


def _remaining(trial: Trial, staying: Mapping[Subject, Site]) -> Iterator[tuple[Instance, list[Site]]]:
    instances = [
        each for each in (trial.after.emitted.instances if trial.after.emitted else ()) if each.is_cluster_form
    ]
    owned = [(site, trial.instances(subject)) for subject, site in staying.items() if instances]
    return ((each, [site for site, own in owned if each in own]) for each in instances)


def _modifiers(opcode: str) -> set[str]:
    return {modifier for copy in bulk_copies(opcode) for modifier in copy.modifiers}


def _of_site(site: Site) -> Leftover:
    origin = Origin.DEPENDENCY if site.exemption in _FOREIGN else Origin.REPOSITORY
    state = f"{site.verdict}, {site.exemption}" if site.exemption else site.verdict
    why = site.advice if site.verdict is Verdict.LOCAL and site.advice else site.reason
    return Leftover(site.span.path, site.span.line, origin, site.opcode, f"{state}: {why}", 0)


def _of_instance(instance: Instance, scratch: Scratch) -> Leftover:
    opcode = instance.copy.instruction.opcode
    if not instance.lines:
        return Leftover("", 0, Origin.DEPENDENCY, opcode, "nvcc does not say where it comes from", 0)
    line = instance.lines[-1]
    is_ours = line.path.is_relative_to(scratch.root)
    if instance.lines[0].is_libcudacxx:
        origin, reason = Origin.LIBCUDACXX, "libcu++ makes the copy for this call"
    elif is_ours:
        origin, reason = Origin.REPOSITORY, "outside the paths that this run covers"
    else:
        origin, reason = Origin.DEPENDENCY, "in a header from outside the repository"
    if "multicast" in opcode:
        reason = "a multicast copy needs the cluster form"
    return Leftover(scratch.name(line.path), line.number, origin, opcode, reason, 0)
