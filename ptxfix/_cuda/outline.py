"""Cut a file into its declarations by matching braces, so that only those that are needed get parsed."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ptxfix._cuda.files import Arm, File
from ptxfix._cuda.heads import WORD, UnevenError, closing_brace, is_class

_STRUCTURE = re.compile(rb"\((?:[^(){};]++|\([^(){};]*+\))*+\)|[{}();]")
_NEXT = re.compile(rb"\s*+(\S?)")
_NAMESPACE = re.compile(rb"(?:\binline\s+)?\bnamespace\b([^;(){}=]*+(?:\([^;{}]*\)\s*)?)$|\bextern\s*\"\x01*\"\s*$")
_IN_TEMPLATE_HEAD = re.compile(rb"template\s*+<(?:<<|[^<>]++|<[^<>]*+>)*+\Z")
_TAKES_MORE_BRACES = re.compile(rb"(?<!:):(?!:)|\brequires\b|=")  # a constructor, a constraint or an initialiser
_HOLDS_A_BLOCK = re.compile(rb"\{[^{}]*+\}")


class Piece(NamedTuple):
    """One declaration. Between them, a file's pieces cover all its code."""

    floor: int  # where the one before it ends
    start: int
    body: int | None  # where its first brace opens
    end: int
    namespaces: tuple[bytes, ...]

    def parts(self, code: bytes) -> tuple[bytes, bytes]:
        """Its head, and the rest."""
        body = self.end if self.body is None else self.body
        return code[self.start : body], code[body : self.end]


def skeleton(file: File, is_live: Callable[[Arm], bool]) -> bytes:
    """The code without directives, and with one arm only of each `#if` whose arms leave brackets open."""
    code = file.without_directives()
    for group in reversed(file.groups):
        if any(_is_unbalanced(code, arm) for arm in group):
            kept = next(filter(is_live, group), None)
            for arm in (each for each in group if each is not kept):
                if is_live(arm) and _HOLDS_A_BLOCK.search(code, arm.directive.start, arm.end):
                    raise UnevenError  # it may hold whole definitions
                code[arm.directive.start : arm.end] = b" " * (arm.end - arm.directive.start)
    return bytes(code)


def pieces(code: bytes) -> Iterator[Piece]:
    """Those at namespace level. Raises UnevenError."""
    scopes: list[tuple[bytes, ...]] = [()]
    floor = position = depth = 0
    body: int | None = None
    while found := _STRUCTURE.search(code, position):
        mark, end, position = found[0], found.end(), found.end()
        space = _namespace(code, floor, found.start()) if mark == b"{" and not depth else None
        depth += (mark == b"(") - (mark == b")")
        if mark == b"{" and not space:
            if body is None and not depth and not _IN_TEMPLATE_HEAD.search(code, floor, found.start()):
                body = found.start()
            end = position = closing_brace(code, found.start())
            if depth or body is None or _goes_on(code, floor, body, end):
                continue
        elif mark == b"}" and (depth or len(scopes) == 1):
            raise UnevenError
        elif depth or mark[:1] in b"()":
            continue
        end = space.start() if space else end - (mark == b"}")
        if (start := _first_mark(code, floor)) < end:
            yield Piece(floor, start, body, end, scopes[-1])
        scopes = (
            [*scopes, (*scopes[-1], *WORD.findall(space[1] or b""))]
            if space
            else scopes[: -1 if mark == b"}" else None]
        )
        floor, body = position, None
    if depth or len(scopes) > 1:
        raise UnevenError
    if (start := _first_mark(code, floor)) < len(code):
        yield Piece(floor, start, body, len(code), ())


def _namespace(code: bytes, floor: int, brace: int) -> re.Match[bytes] | None:
    start = max(code.rfind(b"namespace", floor, brace), code.rfind(b"extern", floor, brace))
    return _NAMESPACE.search(code, max(floor, start - len("inline ")), brace) if start >= 0 else None


def _goes_on(code: bytes, floor: int, body: int, end: int) -> bool:
    """Whether a declaration goes on after a closing brace, as a class or an initialiser does."""
    following = _first_mark(code, end)
    if code.startswith(b"{", following):
        return _TAKES_MORE_BRACES.search(code, floor, body) is not None
    if following < len(code) and code[following] in b",;.(=<>&|^?:+-*/%":
        return not code.startswith(b"::", following)
    return is_class(code[floor:body])


def _first_mark(code: bytes, start: int) -> int:
    found = _NEXT.match(code, start)
    return found.start(1) if found else len(code)


def _is_unbalanced(code: bytearray, arm: Arm) -> bool:
    start, end = arm.directive.end, arm.end
    return any(code.count(opener, start, end) != code.count(closer, start, end) for opener, closer in (b"{}", b"()"))
