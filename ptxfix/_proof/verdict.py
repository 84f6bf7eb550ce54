"""The one rule: a copy is local if every kernel that reaches it is solo or proved on PTX, and nothing objects."""

from dataclasses import replace

from ptxfix._discreet import Discreet, disclosed
from ptxfix._finding import Reading, Weight
from ptxfix._model import Kernel, Proof, Site, Verdict


def from_source(reading: Reading) -> Proof:
    """The verdict with no compiler."""
    if objection := reading.objection:
        verdict = Verdict.REMOTE if objection.weight is Weight.CERTAINTY else Verdict.UNPROVEN
        return Proof(verdict, objection.reason, objection.chains, objection.advice)
    if not reading.kernels:
        return Proof(Verdict.UNAFFECTED, "no kernel reaches it")
    for kernel in sorted(reading.kernels, key=lambda kernel: bool(kernel.units)):
        if construct := kernel.construct:
            reason = f"`{kernel.name}` may run in a cluster: {construct.located}"
            return Proof(Verdict.UNPROVEN, reason, reading.chains, "" if kernel.units else _why_no_build(kernel))
    return Proof(Verdict.LOCAL, "no kernel that reaches it holds a cluster construct", reading.chains)


def _why_no_build(kernel: Kernel) -> str:
    builder = kernel.other_builder
    cause = f"{builder.name} may build it in other ways" if builder else "no one unit holds both it and the copy"
    return f"nvcc cannot settle it, since {cause}"


def for_the_compiler(reading: Reading) -> tuple[Kernel, ...]:
    """The kernels whose PTX would settle the copy; none if it is settled, or if no build can settle it."""
    objection = reading.objection
    if objection and objection.weight is not Weight.SUSPICION:
        return ()
    kernels = tuple(kernel for kernel in reading.kernels if objection or kernel.construct)
    return kernels if all(kernel.units for kernel in kernels) else ()


def to_search_for_a_peer(reading: Reading) -> tuple[Kernel, ...]:
    """Where no build can show a copy local, one can still show it remote."""
    is_known = reading.objection is not None and reading.objection.weight is Weight.CERTAINTY
    return () if is_known else tuple(kernel for kernel in reading.kernels if kernel.construct and kernel.units)


def with_ptx(site: Site, compiled: Proof) -> Proof:
    """The verdict on a site that the source left to the compiler."""
    compiled = replace(compiled, chains=compiled.chains or site.chains)
    if compiled.verdict is Verdict.UNPROVEN:
        faces = compiled.reason, disclosed(compiled.reason)
        return replace(compiled, reason=Discreet(*(f"{site.reason}; {each}" for each in faces)))
    return compiled
