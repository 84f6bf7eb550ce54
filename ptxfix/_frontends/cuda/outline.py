"""A file's declarations as ranges of bytes, found by matching braces, so that only those needed get parsed."""

import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ptxfix._caching import cached_within
from ptxfix._frontends.cuda.files import COPIED_BYTES, Arm, File
from ptxfix._source import Span

_STRUCTURE = re.compile(rb"[{}();]")
_NEXT = re.compile(rb"\s*(\S?)")
_NAMESPACE = re.compile(rb"(inline\s+)?\bnamespace\b\s*([\w:\s]*)$|\bextern\s*\"\x01*\"\s*$")
_PARENTHESES = re.compile(rb"\([^()]*\)")
_ANGLES = re.compile(rb"<[^<>]*>")
_ATTRIBUTE = re.compile(rb"\b(?:alignas|__\w+|[A-Z_]{4,}|decltype)\s*@")
_CLASS = re.compile(rb"\b(struct|class|union|enum)\b([^@=]*)$")
_LONGEST_HEAD = 4096


@dataclass(eq=False, slots=True)
class Chunk:
    """One declaration at namespace level. A class is one chunk, with all its members."""

    outline: "Outline"
    start: int
    end: int
    scope: tuple[str, ...]
    body: int | None  # where its first brace opens
    keyword: str  # struct, class, union or enum, if it defines one

    @property
    def file(self) -> File:
        return self.outline.file

    @property
    def span(self) -> Span:
        return Span(self.file.source, self.start, self.end)

    @property
    def is_cut_off(self) -> bool:
        code = self.outline.code
        return self.end == len(code) and code.count(b"{", self.start) > code.count(b"}", self.start)

    @property
    def head(self) -> bytes:
        return self.outline.code[self.start : self.body or self.end]

    def classes_around(self, offset: int) -> tuple[str, ...] | None:
        """The names of the classes that enclose an offset, or None inside a function's body or an initialiser."""
        classes: list[str] = []
        code, start, end = self.outline.code, self.start, self.end
        while chunk := next((each for each in self.outline.scan(start, end) if each.start <= offset < each.end), None):
            if chunk.body is None or offset <= chunk.body or offset >= _closing_brace(code, chunk.body, end):
                break
            if not chunk.keyword:
                return None
            if chunk.keyword == "enum":
                break
            classes.append(_class_name(chunk.head))
            start, end = chunk.body + 1, _closing_brace(code, chunk.body, end) - 1
        return tuple(classes)


class Outline:
    def __init__(self, file: File, is_live: Callable[[Arm], bool]) -> None:
        self.file = file
        self._is_live = is_live
        self._scanned: dict[tuple[int, int], list[Chunk]] = {}

    @cached_within(COPIED_BYTES)
    def code(self) -> bytes:
        """Without directives, and with one arm only of each `#if` whose arms leave brackets open."""
        code = self.file.without_directives()
        for group in reversed(self.file.groups):
            if any(_is_unbalanced(code, arm) for arm in group):
                kept = next(filter(self._is_live, group), None)
                for arm in group:
                    if arm is not kept:
                        code[arm.directive.start : arm.end] = b" " * (arm.end - arm.directive.start)
        return bytes(code)

    @cached_property
    def chunks(self) -> list[Chunk]:
        return self.scan(0, len(self.code))

    @cached_property
    def _ends(self) -> list[int]:
        return [chunk.end for chunk in self.chunks]

    def chunk_at(self, offset: int) -> Chunk | None:
        index = bisect_right(self._ends, offset)
        return self.chunks[index] if index < len(self.chunks) and self.chunks[index].start <= offset else None

    def scope_at(self, offset: int) -> tuple[str, ...]:
        _ = self.chunks
        return self._scopes[bisect_right(self._scopes, offset, key=lambda each: each[0]) - 1][1]

    @cached_property
    def _scopes(self) -> list[tuple[int, tuple[str, ...]]]:
        return [(-1, ())]

    def scan(self, start: int, end: int) -> list[Chunk]:
        if (start, end) not in self._scanned:
            self._scanned[start, end] = self._scan(start, end)
        return self._scanned[start, end]

    def _scan(self, start: int, end: int) -> list[Chunk]:
        code, chunks = self.code, list[Chunk]()
        scopes: list[tuple[str, ...]] = [()]
        position, depth, body, keyword = start, 0, None, ""

        def close(at: int) -> None:
            nonlocal start, body, keyword, depth
            # A long head is not copied to be stripped.
            following = _NEXT.match(code, start) if at - start >= _LONGEST_HEAD else None
            first = following.start(1) if following else at - len(code[start:at].lstrip())
            if first < at:
                chunks.append(Chunk(self, self._with_its_arms(first, start, at), at, scopes[-1], body, keyword))
            start, body, keyword, depth = at, None, "", 0

        while found := _STRUCTURE.search(code, position, end):
            mark, position = found[0], found.end()
            if mark in b"()":
                depth = max(depth + (1 if mark == b"(" else -1), 0)
            elif mark == b";":
                if depth == 0:
                    close(position)
            elif mark == b"}":
                close(found.start())
                start = position
                scopes = scopes[:-1] or [()]
                self._scopes.append((position, scopes[-1]))
            elif namespace := _NAMESPACE.search(code, max(start, found.start() - 256), found.start()):
                close(namespace.start())
                names = () if namespace[1] or not namespace[2] else re.findall(r"\w+", namespace[2].decode())
                scopes.append((*scopes[-1], *names))
                self._scopes.append((position, scopes[-1]))
                start = position
            else:
                if body is None and depth == 0:
                    body, keyword = found.start(), _class_keyword(code[start : found.start()])
                position = _closing_brace(code, found.start(), end)
                following = _NEXT.match(code, position, end)
                if depth == 0 and not keyword and not (following and following[1] and following[1] in b",;){.(=>&|"):
                    close(position)
        close(end)
        return chunks

    def _with_its_arms(self, first: int, floor: int, end: int) -> int:
        """Start at the `#if` where a declaration has several heads, though only one of them is in the outline."""
        arm = self.file.arm_at(first)
        for each in arm.with_ancestors() if arm else ():
            if floor <= each.group[0].directive.start and each.end < end:
                first = each.group[0].directive.end
        return first


def _is_unbalanced(code: bytearray, arm: Arm) -> bool:
    start, end = arm.directive.end, arm.end
    return any(code.count(opener, start, end) != code.count(closer, start, end) for opener, closer in (b"{}", b"()"))


def _closing_brace(code: bytes, opening: int, end: int) -> int:
    """The offset after it."""
    position, depth = opening, 0
    while (found := code.find(b"}", position, end)) >= 0:
        depth += code.count(b"{", position, found) - 1
        position = found + 1
        if depth == 0:
            return position
    return end


def _flattened(head: bytes) -> bytes:
    head = head[-_LONGEST_HEAD:]
    for pattern, stand_in in ((_PARENTHESES, b"@"), (_ANGLES, b" ")):
        for _ in range(16):
            head, count = pattern.subn(stand_in, head)
            if not count:
                break
    return _ATTRIBUTE.sub(b" ", head) if not head.rstrip().endswith(b"@") else head


def _class_keyword(head: bytes) -> str:
    if b"struct" not in head and b"class" not in head and b"union" not in head and b"enum" not in head:
        return ""
    found = _CLASS.search(_flattened(head))
    return found[1].decode() if found else ""


def _class_name(head: bytes) -> str:
    found = _CLASS.search(_flattened(head))
    words = re.findall(r"\w+", found[2].decode("latin-1").replace("::", " ").partition(":")[0]) if found else []
    return next((word for word in reversed(words) if word != "final"), "")
