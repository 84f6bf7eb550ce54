"""How a copy is written down, in the terms that a rewrite needs."""

from dataclasses import dataclass

from ptxfix._source import Edit, Span


@dataclass(frozen=True)
class Spelling:
    to_cta: tuple[Edit, ...]  # turn the copy into its cta form, with no guard
    trap: tuple[Edit, ...] = ()  # add the run-time check, replacing any of `to_cta` at the same span
    unit: Span | None = None  # the statement or `#define` to repeat under a guard; None where no guard can stand
    needs: str = ""  # one more preprocessor condition that the cta form depends on
    is_self_guarded: bool = False  # the file says which targets it is for, so it needs no guard
