"""The `-D` and `-include` flags that a repository spells anywhere. Any build may be given any of them."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from ptxfix._source import Source, Span
from ptxfix._workspace import FileKind, Workspace

_VALUE = rb"""(?P<value>(?:\\*"[^"\s]*")|[^\s"',;\]]*)"""
_ASSIGNMENT = re.compile(rb"(?P<name>\b[A-Za-z_]\w*)=%b" % _VALUE)
_MACRO = rb"""(?P<name>[A-Za-z_]\w*)(?:=["']?%b)?""" % _VALUE
_OPTION = re.compile(rb"""-(?:D(?<![\w-]-D)|define-macro=?)(?:["', ]|\\\r?\n\s*)*%b""" % _MACRO)
_NEXT_IN_A_LIST = re.compile(b",%b" % _MACRO)
_IN_BUILD_FILES = {
    b"define_macros": re.compile(rb"""\((?<!\w\()\s*["'](?P<name>\w+)["']\s*,\s*f?["']?%b""" % _VALUE),
    b"compile_definitions": _ASSIGNMENT,
    b"COMPILE_DEFINITIONS": _ASSIGNMENT,
    b"defines = [": re.compile(rb'"(?P<name>[A-Za-z_]\w*)=%b' % _VALUE),
}
_CMAKE_DEFINITIONS = re.compile(rb"(?i:compile_definitions)\s*\(?[^()]*")
_SWITCH = re.compile(rb"""(?<=[\s(:;"])(?!PUBLIC|PRIVATE|INTERFACE)(?P<name>[A-Z_][A-Z\d_]+)(?P<value>)(?![\w=<:])""")
_HAS_A_BODY = re.compile(rb"\([^()]*\)=[\w(]")
_FORCED = re.compile(rb"""-include(?<![\w-]-include)(?![\w-]++(?!\.\w))["', =\\\r\n\t]*+([^\s"']*)""")
_SYNONYM = re.compile(rb"--pre-include|--?imacros")
_MAKES_OWN = re.compile(rb"^(?:-include .*[$%]| *-include .*\.(?:d|mk)\b).*", re.MULTILINE)  # a directive, and no flag
_PATH = re.compile(rb"(?:\$[({]?\w+[)}]?/|(?<![\w$./-]))([\w/.-]*[\w-]\.\w+)")
_PLAIN = re.compile(rb'[\w:.<>+-]+|"[^"$%{]*"')


class BuildFlags:
    def __init__(self, workspace: Workspace, sources: Iterable[Source]) -> None:
        self.values: dict[str, list[Span]] = {}  # by macro; a span is empty for a flag with no value
        self.forced: dict[str, list[Source]] = {}  # the headers after `-include`, each with the scripts that name it
        self.forcing: list[Source] = []  # the scripts with an `-include` whose header the build works out
        for source in (*sources, *workspace.prose):
            is_cpp = workspace.holds(source) and workspace.kind(source) is FileKind.CUDA and bool(source.path.suffix)
            for name, value in settings_in(source, is_cpp=is_cpp):
                self.values.setdefault(name, []).append(value)
            if b"-include" in source.text or b"-imacros" in source.text:
                lists = _FORCED.findall(_SYNONYM.sub(b" -include", _MAKES_OWN.sub(b"", source.text)))
                for path in (path for each in lists for path in _PATH.findall(each)):
                    self.forced.setdefault(os.fsdecode(path), []).append(source)
                unnamed = (each for each in lists if not _PATH.search(each))
                if not is_cpp and any(workspace.holds(source) or b"$" in each for each in unnamed):  # or it is a word
                    self.forcing.append(source)

    @property
    def with_parameters(self) -> set[str]:
        """The macros that take arguments, and make something of them."""
        values = ((name, each) for name, spans in self.values.items() for each in spans)
        return {name for name, each in values if _HAS_A_BODY.match(each.source.text, each.start)}

    def definitions(self, name: str) -> str:
        """As directives, for the values that can be read."""
        values = dict.fromkeys(filter(None, map(plain, self.values.get(name, ()))))
        return "".join(f"#define {name} {value.decode('latin-1')}\n" for value in values)


def plain(value: Span) -> bytes | None:
    """None for a value that the build works out."""
    text = value.text.replace(b"\\", b"").removesuffix(b")") or b"1"
    return text if _PLAIN.fullmatch(text) else None


def settings_in(source: Source, *, is_cpp: bool) -> Iterator[tuple[str, Span]]:
    text = source.text
    others = () if is_cpp else (pattern for word, pattern in _IN_BUILD_FILES.items() if word in text)
    lists = _CMAKE_DEFINITIONS.finditer(text) if source.name.endswith(("CMakeLists.txt", ".cmake")) else ()
    switches = (_SWITCH.finditer(text, *each.span()) for each in lists)
    for found in chain(_options(text), *(each.finditer(text) for each in others), *switches):
        start, end = found.span("value") if found["value"] else (found.end(), found.end())
        is_joined_later = not found["value"] and b"=" in text[found.end("name") : end]  # "-DNAME=" + value
        has_parameters = text.startswith(b"(", end)
        yield found["name"].decode(), Span(source, start - is_joined_later, end + has_parameters)


def _options(text: bytes) -> Iterator[re.Match[bytes]]:
    """nvcc reads `-DA,B=1` as two."""
    for found in _OPTION.finditer(text):
        yield found
        end = found.end()
        while following := _NEXT_IN_A_LIST.match(text, end):
            yield following
            end = following.end()
