"""Which declarations a name can mean. It may say too many, never too few."""

from collections.abc import Collection, Iterable

from ptxfix import _ir as ir
from ptxfix._errors import LimitError
from ptxfix._frontends.cuda.imports import Imports
from ptxfix._frontends.cuda.scopes import IN_CLASS
from ptxfix._frontends.cuda.survey import Places
from ptxfix._frontends.cuda.syntax import UNSURE
from ptxfix._frontends.cuda.tree import Tree
from ptxfix._frontends.cuda.units import Units
from ptxfix._ir import home
from ptxfix._model import Step
from ptxfix._program import Lookup
from ptxfix._source import Source

Found = tuple[list[ir.Declaration], Step | None]
_CertainAndPossible = tuple[list[ir.Declaration], list[ir.Declaration]]


class Names:
    def __init__(self, tree: Tree, units: Units) -> None:
        self._tree = tree
        self._preprocessor = tree.preprocessor
        self._includes = tree.preprocessor.includes
        self._survey = tree.survey
        self._units = units
        self._in_file: dict[tuple[str, Source, bool], Step | None] = {}
        self._read: dict[tuple[str, Source | None, bool], Step | None] = {}
        self._lookups: dict[tuple[object, ...], Lookup] = {}

    def is_settled_in(self, name: str, viewpoint: Source) -> bool:
        """Whether the units with this file define the name themselves, so that `lookup` looks no further."""
        found, trouble = self.declared(name, viewpoint, in_classes=False)
        found = _at_namespace_level(found)
        return bool(found) and not trouble and all(home(each).is_defined for each in found)

    def declared(self, name: str, viewpoint: Source | None, *, in_classes: bool) -> Found:
        """In the files near a viewpoint, or with none in all files."""
        key = (name, viewpoint, in_classes)
        if key not in self._read:
            self._read[key] = None
            sources = self._survey.holders(name, viewpoint)
            troubles = [self._parse_declarations(name, source, in_classes) for source in sources]
            self._read[key] = next(filter(None, troubles), None)
        return self._parsed(name, self._includes.near(viewpoint) if viewpoint else None), self._read[key]

    def free_functions_at(self, name: str, places: Places) -> list[ir.Function]:
        self._parse(name, places)
        found = _at_namespace_level(self._parsed(name, {chunk.file.source for chunk in places})) if places else []
        functions = (each for each in found if isinstance(each, ir.Function))
        return [each for each in functions if any(chunk.span.encloses(each.span) for chunk in places)]

    def _parsed(self, name: str, among: Collection[Source] | None) -> list[ir.Declaration]:
        found = [
            each for each in self._units.declared.get(name, ()) if among is None or home(each).span.source in among
        ]
        return sorted(found, key=_position)

    def _own_class(self, name: ir.Name) -> Lookup | None:
        """A plain class in the user's own file and namespace is the only thing that its name can mean."""
        source = name.owner.span.source
        if name.qualifier or self._tree.reads_everything or self._parse_declarations(name.name, source, False):
            return None
        found = _at_namespace_level(self._parsed(name.name, (source,)))
        record = found[0] if len(found) == 1 and isinstance(found[0], ir.Record) else None
        is_plain = record and not record.home.template_parameters and record.pattern is None
        is_own = is_plain and home(found[0]).scope == name.owner.scope and self._is_unconditional(found[0])
        if not is_own or home(found[0]).span.start > name.span.start:
            return None
        return None if name.name in self._survey.own_imports(source).names else Lookup(tuple(found))

    def _is_unconditional(self, declaration: ir.Declaration) -> bool:
        span = home(declaration).span
        arm = self._preprocessor.file(span.source).arm_at(span.start)
        return all(map(self._preprocessor.arms.is_certain, arm.with_ancestors() if arm else ()))

    def _parse_declarations(self, name: str, source: Source, in_classes: bool) -> Step | None:
        key = (name, source, in_classes)
        if key not in self._in_file:
            self._in_file[key] = None
            self._in_file[key] = self._parse(name, self._survey.may_declare(name, source, in_classes=in_classes))
        return self._in_file[key]

    def _parse(self, name: str, places: Places) -> Step | None:
        """Returns the first place that may declare the name, and could not be read."""
        troubles = []
        for chunk, occurrence in places.items():
            try:
                troubles += [unit.unreadable[name] for unit in self._units.of(chunk) if name in unit.undeclared]
            except LimitError as error:
                troubles.append(Step(occurrence.span, f"`{name}` may be declared here, where {error}"))
        return troubles[0] if troubles else None

    def lookup(self, name: ir.Name, *, is_known_outside: bool) -> Lookup:
        source = name.owner.span.source
        parsed = self._units.declared.get(name.name, ())
        earlier = sum(home(each).span.source is source and home(each).span.start < name.span.start for each in parsed)
        key = (name.path, source, name.owner.scope, len(parsed), earlier)
        if key not in self._lookups:
            self._lookups[key] = self._own_class(name) or self._lookup(name, is_known_outside)
        return self._lookups[key]

    def _lookup(self, name: ir.Name, is_known_outside: bool) -> Lookup:
        source = name.owner.span.source
        found, trouble = self.declared(name.name, source, in_classes=False)
        found = _at_namespace_level(found)
        if not found and not is_known_outside and not ir.is_operator(name.name):
            pasted = self._tree.pasting.uses_that_make(name.name, source, from_any_pieces=False)
            self._parse(name.name, self._survey.outside_bodies(pasted, in_classes=False))
            found = _at_namespace_level(self.declared(name.name, source, in_classes=False)[0])
        if not found and is_known_outside:
            return Lookup(unreadable=trouble)
        lacks_body = any(not home(each).is_defined for each in found)
        far: list[ir.Declaration] = []
        if not found or lacks_body:  # the linker, a generated unit or `-include` may bring it
            anywhere = _at_namespace_level(self.declared(name.name, None, in_classes=False)[0])
            far = [
                each for each in anywhere if each not in found and self._can_be_reached(each, is_declared=bool(found))
            ]
        sort_out = self._qualified if name.qualifier else self._unqualified
        certain, possible = sort_out(name, found + far)
        is_linked = lacks_body and len(far) == 1
        return Lookup(
            tuple(each for each in certain if is_linked or each not in far),
            tuple(possible + [each for each in certain if not is_linked and each in far]),
            trouble,
        )

    def _can_be_reached(self, declaration: ir.Declaration, *, is_declared: bool) -> bool:
        if is_declared:
            return isinstance(declaration, ir.Function | ir.Variable) and not home(declaration).is_internal
        return isinstance(declaration, ir.Function) or self._preprocessor.is_header(home(declaration).span.source)

    def _qualified(self, name: ir.Name, found: list[ir.Declaration]) -> _CertainAndPossible:
        imports = self._survey.imports(name.owner.span.source)
        path = [imports.spellings(each) for each in name.path[:-1]]
        exact = [each for each in found if _is_at(_scope(each), path, _scope(name.owner), imports)]
        rest = [each for each in found if each not in exact]
        if exact and name.name not in imports.names:
            return exact, [each for each in rest if UNSURE in home(each).scope]
        return exact, rest

    def _unqualified(self, name: ir.Name, found: list[ir.Declaration]) -> _CertainAndPossible:
        source, here = name.owner.span.source, _scope(name.owner)
        enclosing = [each for each in found if here[: len(_scope(each))] == _scope(each)]
        if len(enclosing) == len(found) and len({_scope(each) for each in found}) <= 1:
            return found, []
        imports = self._survey.imports(source)
        before = [
            each for each in enclosing if home(each).span.source is source and home(each).span.start < name.span.start
        ]
        depth = max((len(_scope(each)) for each in enclosing), default=0)
        nearest = [each for each in enclosing if len(_scope(each)) == depth]
        is_unsure = name.name in imports.names or UNSURE in name.owner.scope
        imported = [
            each for each in found if each not in nearest and not imports.namespaces.isdisjoint(_scope(each)[-1:])
        ]
        if not nearest and not imported:
            by_argument = [each for each in found if self._by_argument(each, source)]
            return by_argument, [each for each in found if each not in by_argument]
        if nearest:  # a using-directive's names join the innermost scope that holds both it and their namespace
            imported = [each for each in imported if _scope(each)[:depth] == here[:depth]]
        nearest = nearest or imported
        # A nearer declaration hides the others only if it surely comes first.
        hides = nearest is imported or any(
            each in before or source in self._includes.above(home(each).span.source) - {home(each).span.source}
            for each in nearest
        )

        def stays_possible(other: ir.Declaration) -> bool:
            is_hidden = hides and not is_unsure and other not in imported and UNSURE not in home(other).scope
            return not is_hidden or self._by_argument(other, source)

        return nearest, [each for each in found if each not in nearest and stays_possible(each)]

    def _by_argument(self, declaration: ir.Declaration, source: Source) -> bool:
        """Whether argument-dependent lookup could find it, which takes a class in its namespace."""
        namespace = (_scope(declaration) or ("",))[-1]
        return isinstance(declaration, ir.Function) and self._survey.has_classes(namespace, source)

    def members_named(self, name: str, viewpoint: Source) -> Lookup:
        can_be_doubted = name == "operator()" or not ir.is_operator(name)  # other operators are sought in passing
        if can_be_doubted and (crowd := self._survey.too_many_members(name, viewpoint)):
            return Lookup(unreadable=Step(crowd.span, f"more classes declare `{name}` than can be searched"))
        found, trouble = self.declared(name, viewpoint, in_classes=True)
        members = (each for each in found if home(each).record or any(IN_CLASS in part for part in home(each).scope))
        return Lookup(possible=tuple(members), unreadable=trouble)


def _position(declaration: ir.Declaration) -> tuple[str, int]:
    source, start, _ = home(declaration).span
    return source.name, start


def _scope(declaration: ir.Declaration) -> tuple[str, ...]:
    return tuple(part.removeprefix(IN_CLASS) for part in home(declaration).scope if part != UNSURE)


def _is_at(scope: tuple[str, ...], path: list[set[str]], here: tuple[str, ...], imports: Imports) -> bool:
    """Whether a qualifier, each part with its aliases, leads from here to a scope."""
    is_absolute = path[0] == {""}
    path = path[is_absolute:]
    start = len(scope) - len(path)
    if start < 0 or not all(part in names for part, names in zip(scope[start:], path, strict=True)):
        return False
    is_aliased = bool(path) and len(path[0]) > 1
    starts_around_here = not is_absolute and here[:start] == scope[:start]
    return start == 0 or is_aliased or starts_around_here or scope[start - 1] in imports.namespaces


def _at_namespace_level(found: Iterable[ir.Declaration]) -> list[ir.Declaration]:
    return [each for each in found if home(each).record is None]
