"""What a front end hands to the engine."""

from collections.abc import Callable
from dataclasses import dataclass

from ptxfix._frontends.spelling import Spelling
from ptxfix._ir import Operands
from ptxfix._model import Exemption, Language, Site
from ptxfix._program import Program
from ptxfix._ptx.bulk import BulkCopy
from ptxfix._source import Span


@dataclass(frozen=True)
class Finding:
    """One bulk copy into shared memory, in the cluster or the cta form."""

    span: Span
    copy: BulkCopy
    language: Language
    program: Program
    instances: tuple[Operands, ...]  # one for each expansion or variant; all must be local, and none is unproven
    is_live: bool = True  # may be compiled for sm_12x
    spelling: Spelling | None = None  # how to edit it, if it can be edited
    advice: str = ""  # why there is no instance, or no spelling
    function: str = ""
    function_span: Span | None = None
    exemption: Exemption | None = None
    library_call: str = ""  # the function that makes the copy, where a rule is about that
    calls: "tuple[Finding, ...]" = ()  # the uses of a shared macro or constant, judged apart if only some are local
    relocate: Callable[[Site], Site] | None = None  # from code that was cut out of a string, to the file that holds it
