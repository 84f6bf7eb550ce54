"""What a front end hands to the engine: a copy, how it is written, and what the source says of it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto

from ptxfix._model import Chain, Exemption, Kernel, Language, Proof, Site
from ptxfix._ptx.bulk import BulkCopy
from ptxfix._source import Edit, Span


@dataclass(frozen=True)
class Spelling:
    """How a copy is written down, in the terms that a rewrite needs."""

    to_cta: tuple[Edit, ...]  # turn the copy into its cta form, with no guard
    trap: tuple[Edit, ...] = ()  # add the run-time check, replacing any of `to_cta` at the same span
    unit: Span | None = None  # the statement or `#define` to repeat under a guard; None where no guard can stand
    needs: str = ""  # one more preprocessor condition that the cta form depends on
    is_self_guarded: bool = False  # the file says which targets it is for, so it needs no guard


class Weight(IntEnum):
    """How much an objection counts."""

    SUSPICION = auto()  # the site is unproven, unless nvcc's PTX shows every kernel local
    POSSIBILITY = auto()  # of a peer's address. PTX can confirm it, but another build may keep what one leaves out
    DOUBT = auto()  # no build can settle it: it rests on a macro, or on code that is not in sight
    CERTAINTY = auto()  # a peer's address reaches an operand


@dataclass(frozen=True)
class Objection:
    """Something in the source that speaks against a copy."""

    weight: Weight
    reason: str
    chains: tuple[Chain, ...] = ()
    advice: str = ""


@dataclass(frozen=True)
class Reading:
    """What the source says of a copy. `_proof.verdict` makes the verdict out of it."""

    kernels: tuple[Kernel, ...]  # all that can reach it; with none and no objection, the copy is dead
    objection: Objection | None = None  # the weightiest
    chains: tuple[Chain, ...] = ()  # where the operands come from, as far as the trace got
    facts: tuple[str, ...] = ()  # the entries of a user's `libraries` files that were used


@dataclass(frozen=True)
class Finding:
    """One bulk copy into shared memory, in the cluster or the cta form."""

    span: Span
    copy: BulkCopy
    language: Language
    is_live: bool = True  # may be compiled for sm_12x
    spelling: Spelling | None = None  # how to edit it, if it can be edited
    advice: str = ""  # why there is no spelling
    function: str = ""
    function_span: Span | None = None
    exemption: Exemption | None = None
    library_call: str = ""  # the function that makes the copy, where a rule is about that
    calls: "tuple[Finding, ...]" = ()  # the uses of a shared macro or constant, judged apart if only some are local
    relocate: Callable[[Site], Site] | None = None  # from code that was cut out of a string, to the file that holds it
    is_fixed: bool = False  # this is either arm of a guard that gives sm_12x the cta form
    places: tuple[Span, ...] = ()  # as `Site.places`
    study: Callable[[], Reading | Proof] | None = None  # costly, so it is called only where a rule needs a proof
