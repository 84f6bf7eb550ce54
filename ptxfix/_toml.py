"""Read TOML as people save it, and name the line of whatever is wrong in it."""

import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from ptxfix._errors import PtxfixError
from ptxfix._limits import FILE_BYTES
from ptxfix._source import Source

_Choice = TypeVar("_Choice", bound=StrEnum)
_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")


def read_text(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > FILE_BYTES:
            raise PtxfixError(f"{path}: not a text file that can be read")
        data = Source(path, path.name, path.read_bytes()).text
    except OSError as error:
        raise PtxfixError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise PtxfixError(f"{path}: the encoding is broken; save it as UTF-8") from error
    try:
        text = data.decode("utf-8-sig")
    except UnicodeError:
        text = data.decode("cp1252", errors="replace")
    return re.sub(r"\r+\n?", "\n", text).rstrip("\x1a")


@dataclass(frozen=True)
class Table:
    """A TOML table whose getters check the type. A key that is absent gives an empty value."""

    path: Path
    text: str
    values: dict[str, Any]
    keys: tuple[str, ...] = ()  # those that lead to this table

    @classmethod
    def parse(cls, path: Path, text: str) -> "Table":
        try:
            return cls(path, text, tomllib.loads(text))
        except RecursionError as error:
            raise PtxfixError(f"{path}:1: not valid TOML: nested too deeply") from error
        except ValueError as error:
            position = _POSITION.search(str(error))
            lines = text.split("\n")
            line = int(position[1]) if position and position[1] else text.rstrip().count("\n") + 1
            problem = f"{_POSITION.sub('', str(error))}, in {lines[line - 1][:80]!r}"  # shows what is invisible
            raise PtxfixError(f"{path}:{line}: not valid TOML: {problem}") from error

    def error(self, key: str, message: str) -> PtxfixError:
        return PtxfixError(f"{self.path}:{self._line(key)}: {message}")

    def allow(self, known: Collection[str]) -> None:
        for key in self.values:
            if key not in known:
                raise self.error(key, f"unknown key `{'.'.join([*self.keys, key])}`; {_suggestion(key, known)}")

    def require(self, *keys: str) -> None:
        for key in keys:
            if not self.values.get(key):
                raise self.error(key, f"`{'.'.join([*self.keys, key])}` is missing or empty")

    def string(self, key: str) -> str:
        value = self.values.get(key, "")
        if not isinstance(value, str) or "\0" in value:
            raise self.error(key, f"`{key}` must be a string")
        return value

    def strings(self, key: str, among: Collection[str] = ()) -> tuple[str, ...]:
        """A lone string stands for a list of one."""
        value = self.values.get(key, [])
        items = [value] if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) and "\0" not in item for item in items):
            raise self.error(key, f"`{key}` must be a list of strings")
        for item in items:
            if among and item not in among:
                raise self.error(key, f"`{key}` cannot be `{item}`; {_suggestion(item, among)}")
        return tuple(items)

    def one_of(self, key: str, choices: Collection[str]) -> str | None:
        self.string(key)  # refuses a list
        return next(iter(self.strings(key, among=choices)), None)

    def choice(self, key: str, choices: type[_Choice]) -> _Choice | None:
        value = self.one_of(key, list(choices))
        return None if value is None else choices(value)

    def table(self, key: str) -> "Table":
        value = self.values.get(key, {})
        if not isinstance(value, dict):
            raise self.error(key, f"`{key}` must be a table")
        return Table(self.path, self.text, value, (*self.keys, key))

    def _line(self, key: str) -> int:
        """Where the key stands, or else its table. tomllib keeps no positions."""
        position = 0
        for each in (*self.keys, key):
            pattern = (
                rf"""(?:^[ \t]*(?:\[+[ \t]*)?(?:[\w"'-]+\.)*|[.{{,][ \t]*)["']?({re.escape(each)})["']?[ \t]*[=.\]]"""
            )
            if found := re.compile(pattern, re.MULTILINE).search(self.text, position):
                position = found.end(1)
        return self.text.count("\n", 0, position) + 1


def _suggestion(word: str, known: Collection[str]) -> str:
    from difflib import get_close_matches  # only an error needs it

    close = get_close_matches(word.lower(), known, n=1)
    return f"did you mean `{close[0]}`?" if close else f"the choices are {', '.join(sorted(known))}"
