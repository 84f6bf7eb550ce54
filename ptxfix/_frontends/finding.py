"""What a front end hands to the engine."""

from dataclasses import dataclass

from ptxfix._frontends.spelling import Spelling
from ptxfix._ir import Operands
from ptxfix._model import Exemption, Language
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
