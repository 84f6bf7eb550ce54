"""All that is known of a C++ tree without parsing it. This is small, so it stays when parsed code is let go."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from ptxfix import _limits
from ptxfix._frontends.cuda.enums import Enums
from ptxfix._frontends.cuda.files import Directive
from ptxfix._frontends.cuda.includes import Includes
from ptxfix._frontends.cuda.library import Library
from ptxfix._frontends.cuda.pasting import Pasting
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.scopes import Scopes
from ptxfix._frontends.cuda.search import Occurrence, Search
from ptxfix._frontends.cuda.stray_names import StrayNames
from ptxfix._frontends.cuda.survey import Survey
from ptxfix._frontends.cuda.targets import BEFORE_SM_12X, FIXABLE_SM_12X, LATER, SM_12X
from ptxfix._model import Guard, Options, Step
from ptxfix._source import Source, Span
from ptxfix._workspace import Workspace

_RANK_SPELLINGS = (b"<< 24", b"<<24", b"1000000", b"16777216", b"FEFFFFFF", b"feffffff", b"FEffffff")
_NOT_TRACED = "it lies in a large library that is not ours to edit, so it was not traced; name its file to trace it"


class Tree:
    def __init__(self, workspace: Workspace, options: Options) -> None:
        self.workspace = workspace
        self.reads_everything = options.parse_everything
        self.library = Library(options.library_files)
        targets = SM_12X + LATER + (() if options.guard is Guard.ARCH else BEFORE_SM_12X)
        self.preprocessor = Preprocessor(
            Includes(workspace, options.include_dirs), targets, options.defines, self.library.macros
        )
        self.search = Search(self.preprocessor, reads_everything=self.reads_everything)
        self.pasting = Pasting(self.preprocessor, self.search)
        self.stray_names = StrayNames(workspace, self.preprocessor, self.search)
        self.scopes = Scopes(self.preprocessor)
        self.survey = Survey(self.preprocessor, self.search, self.scopes, reads_everything=self.reads_everything)
        self.enums = Enums(self.preprocessor, self.search, self.survey)
        self.settled_names: dict[tuple[str, Source], bool] = {}  # what `Names.is_settled_in` found
        self._wants_every_copy = options.parse_everything or options.every_cta_copy
        self._near_peers: dict[Source, bool] = {}
        self._with_peers: dict[Source, bool] = {}

    @cached_property
    def is_huge(self) -> bool:
        return sum(each.size for each in self.preprocessor.includes.sources) > _limits.HUGE_TREE_BYTES

    @property
    def token_limit(self) -> int:
        """How much may be parsed to judge one file's copies. A huge tree leaves less memory for that."""
        return _limits.PARSED_TOKENS_IN_A_HUGE_TREE if self.is_huge else _limits.PARSED_TOKENS

    def is_live(self, span: Span) -> bool:
        """Whether a build for sm_12x, with a toolkit that has the cta form, may compile this."""
        return self.preprocessor.arms.is_live(self.preprocessor.file(span.source).arm_at(span.start), FIXABLE_SM_12X)

    def may_hold_peers(self, source: Source) -> bool:
        if self._wants_every_copy:
            return True
        if source not in self._near_peers:
            self._near_peers[source] = any(map(self._makes_peers, self.preprocessor.includes.near(source)))
        return self._near_peers[source]

    def _makes_peers(self, source: Source) -> bool:
        if source not in self._with_peers:
            words = (b"mapa", *self.library.peer_makers, *_RANK_SPELLINGS)
            self._with_peers[source] = any(word in source.text for word in words)
        return self._with_peers[source]

    def why_not_traced(self, source: Source) -> str:
        """Code that is not ours to edit would take most of a check's time."""
        is_exempt = self.workspace.exemption(source) is not None
        return _NOT_TRACED if is_exempt and (self._has_much_exempt_code or self.has_many_neighbours(source)) else ""

    def has_many_neighbours(self, source: Source) -> bool:
        return sum(each.size for each in self.preprocessor.includes.near(source)) > _limits.NEIGHBOUR_BYTES

    @cached_property
    def _has_much_exempt_code(self) -> bool:
        holders = filter(self.workspace.says_bulk, self.preprocessor.includes.sources)
        with_copies = (each for each in holders if b"async.bulk" in each.text)
        return sum(each.size for each in with_copies if self.workspace.exemption(each)) > _limits.EXEMPT_BYTES

    def unreadable_use(self, directive: Directive, uses: Sequence[Occurrence]) -> str:
        """Why a macro, or one that uses it, may be used in more places than these."""
        macro = self.preprocessor.defines.macro(directive)
        macros = dict.fromkeys([*filter(None, [macro]), *(each for use in uses for each in use.via)])
        steps = (step for each in macros for step in self._outside_code(each.name, each.directive.span.source))
        return next((f"{step.note} ({step.span})" for step in steps), "")

    def _outside_code(self, name: str, source: Source) -> Iterator[Step]:
        """Where a macro's name is pasted together, or stands in text that may become code."""
        for each in self.pasting.uses_that_make(name, source):
            yield Step(each.span, f"`##` may make the name `{name}`")
        for holder in self.search.files_with(name):
            yield from self.stray_names.in_literals(name, holder)
        yield from self.stray_names.in_other_files(name)
