"""CMakeLists.txt, and the files that it includes."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ptxfix._build.files.script import UNKNOWN, Choice, Script

_TOKEN = re.compile(r'#\[(=*)\[.*?\]\1\]|#[^\n]*|"(?:[^"\\]|\\.)*"|[()]|(?:[^\s()"#\\]|\\.|"[^"\n]*")+', re.DOTALL)
_SEPARABLE = re.compile(r"CUDA_SEPARABLE_COMPILATION (?i:ON|TRUE|YES|1)\b")
_KEYWORDS = {"PUBLIC", "PRIVATE", "INTERFACE", "SYSTEM", "BEFORE", "AFTER"}
_DEFINITIONS = {"add_compile_definitions": 0, "target_compile_definitions": 1}  # where the list starts
_FOLDERS = {"include_directories": 0, "target_include_directories": 1, "cuda_include_directories": 0}


class CMakeReader:
    def __init__(self, script: Script, text_of: Callable[[Path], str], named: Callable[[str], list[Path]]) -> None:
        self._script = script
        self._text_of = text_of
        self._named = named
        self._folders: dict[str, str] = {}
        self._files: set[Path] = set()

    def read(self, file: Path, folder: Path | None = None) -> None:
        """`folder` is that of the CMakeLists.txt which includes this file, if one does."""
        if file in self._files:
            return
        self._files.add(file)
        folder, depth = folder or file.parent, len(self._script.arms)
        self._folders.setdefault("CMAKE_SOURCE_DIR", str(folder))
        for name, words in _commands(self._text_of(file)):
            self._folders |= {"CMAKE_CURRENT_SOURCE_DIR": str(folder), "CMAKE_CURRENT_LIST_DIR": str(file.parent)}
            placed = [
                re.sub(r"\$\{(\w+)\}", lambda found: self._folders.get(found[1], found[0]), each) for each in words
            ]
            self._command(name, placed, folder)
            if _SEPARABLE.search(" ".join(words)):
                self._script.add(["-rdc=true"], folder)
        del self._script.arms[depth:]

    def _command(self, name: str, words: list[str], folder: Path) -> None:
        script = self._script
        match name, words:
            case "if", _:
                script.enter(Choice.OPEN)
            case "elseif" | "else", _:
                script.turn(Choice.OPEN)
            case "endif", _:
                script.leave()
            case "project", [project, *_]:
                self._folders |= dict.fromkeys(("PROJECT_SOURCE_DIR", f"{project}_SOURCE_DIR"), str(folder))
            case "include", [word, *_]:
                for file in self._named(f"{Path(script.values(word)[0]).name.removesuffix('.cmake')}.cmake"):
                    self.read(file, folder)
            case "option", [variable, *_]:
                script.assign(variable, ["OFF", "ON"])
            case "foreach", [variable, *values]:
                script.assign(variable, _looped_over(values))
            case ("set", [variable, *values]) | ("list" | "string", ["APPEND" | "PREPEND", variable, *values]):
                self._set(variable, values[: values.index("CACHE")] if "CACHE" in values else values, folder)
            case _ if name in _DEFINITIONS or "COMPILE_DEFINITIONS" in words:
                start = _DEFINITIONS[name] if name in _DEFINITIONS else words.index("COMPILE_DEFINITIONS") + 1
                self._add([word.removeprefix("-D") for word in words[start:]], "-D", folder)
            case _ if name in _FOLDERS:
                self._add(words[_FOLDERS[name] :], "-I", folder)
            case _ if name != "message":
                for word in words:  # any of them may name a variable that the command sets
                    script.assign(word, [UNKNOWN])
                standards = re.findall(r"(?:cuda|cxx)_std_(\d+)|(?:CUDA|CXX)_STANDARD (\d+)", " ".join(words))
                self._add([*words, *(f"-std={''.join(each)}" for each in standards)], "", folder)

    def _set(self, variable: str, values: list[str], folder: Path) -> None:
        self._script.assign(variable, (each for each in values if each not in ("PARENT_SCOPE", f"${{{variable}}}")))
        is_standard = values and re.fullmatch("CMAKE_(CUDA|CXX)_STANDARD", variable)
        self._add([*values, f"-std={values[0]}"] if is_standard else values, "", folder)

    def _add(self, words: list[str], prefix: str, folder: Path) -> None:
        words = [word for word in words if word not in _KEYWORDS]
        generated = [word for word in words if "$<" in word or word.endswith(">")]
        self._script.add([prefix + word for word in words if word not in generated], folder)
        for word in generated:  # part of a generator expression, which may give nothing
            is_conditional = not re.match(r"\$<(?:BUILD_INTERFACE|\$<COMPILE_LANGUAGE:CUDA>):", word)
            for value in re.sub(r"^\$<IF:\$<[^>]*>+,|^\$<(?:\$<.*>|\w+):|>$", "", word).split(","):
                value = value.removeprefix(prefix) if prefix == "-D" else value
                self._script.add([prefix + re.sub(r"\$<.*", UNKNOWN, value)], folder, is_conditional=is_conditional)


def _looped_over(words: list[str]) -> list[str]:
    if "RANGE" in words:
        return [UNKNOWN]
    if words[:2] == ["IN", "LISTS"]:
        return [f"${{{each}}}" for each in words[2:]]
    return words[2:] if "IN" in words else words


def _commands(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each command's name and arguments. A quoted argument is split, as a list or a command line would be."""
    name, depth = "", 0
    words: list[str] = []
    for token in (found[0] for found in _TOKEN.finditer(text) if found[0][0] != "#"):
        if token in "()":
            depth = max(depth + (1 if token == "(" else -1), 0)
            if not depth:
                yield name, words
        elif not depth:
            name, words = token.lower(), []
        else:
            words += (token[1:-1] if token[0] == '"' else token).replace('\\"', '"').replace(";", " ").split()
