"""Views of the machine's files with some of them replaced, made of links to every file that does not change."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from ptxfix._build.cache import digest
from ptxfix._source import Source
from ptxfix._workspace.walk import is_an_environment

# nvcc hands its arguments to a shell, inside double quotes, and splits lists at commas.
SAFE_ARGUMENT = re.compile(r"[^$`\"\\,\x00-\x1f]*")
_ROOT, _TOP, _LINK = "src", "top", "link-"
_CODE = re.compile(r"\.(?:c[cpux]*h?|h[hpx]*|inl|inc|[it]pp)$", re.IGNORECASE)


class Places:
    """How the compiler names files: the same in every tree and every run, so that their results can be shared."""

    def __init__(self, base: Path, root: Path) -> None:
        self.base = base
        self.root = root
        self.files = self.files_in(root)
        self.links: dict[str, str] = {}  # plain names, for places that a shell would misread
        # The first bytes tell a file that gcc cannot read.
        self.wide = {path: text for path in self.files if _CODE.search(path.name) and (text := _narrowed(path))}

    def place(self, path: Path) -> str:
        """The name of a real file or folder, in a form that can stand between the quotes of an `#include`."""
        place = self._plain(path)
        return self.argument(path) if re.search(r'["\\\r\n]', place) else place

    def argument(self, path: Path) -> str:
        """Likewise, for the command line. A relative path is left to the compiler's search."""
        place = self._plain(path)
        if SAFE_ARGUMENT.fullmatch(place):
            return place
        link = _LINK + digest(os.fsencode(place))[:16]
        self.links[link] = place
        return link

    def real(self, place: str) -> Path:
        """The inverse of `place` and `argument`. A file that we wrote keeps its relative name."""
        first, _, rest = self.portable(place).removeprefix("./").partition("/")
        if first in self.links:
            return self.real(f"{self.links[first]}/{rest}")
        if first not in (_ROOT, _TOP, ""):
            return Path(place)
        path = Path(os.path.realpath((self.root if first == _ROOT else Path("/")) / rest))
        if "?" in rest and not path.exists():  # nvcc's line information has one for each byte that is not UTF-8
            pattern = str(path).replace("[", "[[]")
            return next((each for each in self.files if fnmatchcase(str(each), pattern)), path)
        return path

    def portable(self, text: str) -> str:
        """The compiler's output, with no trace of this run's folders."""
        text = re.sub(rf"{re.escape(str(self.base))}/tree-\w+/", "", text)
        return text.replace(f"{_TOP}{self.root}/", f"{_ROOT}/")

    def shown(self, message: str) -> str:
        """With the paths that the user knows."""
        return re.sub(rf"(?<![\w/.-])(?:{_ROOT}/|{_TOP}(?=/))", "", message)

    def is_source_folder(self, path: Path) -> bool:
        if path.name == ".git" or path == self.base or path.is_symlink() or not path.is_dir():
            return False
        return not is_an_environment(path)

    def _plain(self, path: Path) -> str:
        if path.is_relative_to(self.root):
            return Path(_ROOT, path.relative_to(self.root)).as_posix()
        return f"{_TOP}{path}" if path.is_absolute() else str(path)

    def files_in(self, folder: Path) -> list[Path]:
        files = []
        for path in sorted(_listing(folder)):
            files += self.files_in(path) if self.is_source_folder(path) else [path]
        return files


class ScratchTree:
    """The compiler runs in `folder`, where `top` stands for `/` and `src` for the root."""

    def __init__(self, places: Places, overlay: Mapping[Path, bytes | None], include_dirs: Sequence[Path]) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tree-", dir=places.base))
        self._places = places
        overlay = {**places.wide, **{path.resolve(): text for path, text in overlay.items()}}
        self.files = sorted(path for path in {*places.files, *overlay} if overlay.get(path, b"") is not None)
        self.listing = digest(os.fsencode("\n".join(map(places.place, self.files))))
        # A quoted include finds its sibling first, and `..` follows no link back. So these folders must be real ones.
        self._above = {parent for path in overlay for parent in path.parents}
        self._whole = [each for each in (places.root, *include_dirs) if each in self._above]
        if overlay:
            self._above.update(places.root.parents)
            self._whole.append(places.root)
        self._mirror(Path("/"))
        (self.folder / _ROOT).symlink_to(self.twin(places.root))
        for path, text in overlay.items():
            self.twin(path).unlink(missing_ok=True)  # never write through the link
            if text is not None:
                self.twin(path).write_bytes(text)

    def write(self, name: str, content: bytes) -> None:
        """A file of ours. It appears whole, since another thread may be compiling it."""
        path = self.folder / name
        if not path.exists():
            with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
                file.write(content)
            path.parent.mkdir(parents=True, exist_ok=True)
            Path(file.name).replace(path)

    def add_links(self) -> None:
        for link, place in list(self._places.links.items()):
            with suppress(FileExistsError):
                (self.folder / link).symlink_to(place)

    def twin(self, path: Path) -> Path:
        return self.folder / _TOP / path.relative_to("/")

    def _mirror(self, path: Path) -> None:
        is_inside = any(map(path.is_relative_to, self._whole))
        if path in self._above or (is_inside and self._places.is_source_folder(path)):
            self.twin(path).mkdir()
            for child in {*_listing(path), *(each for each in self._above if each.parent == path != each)}:
                self._mirror(child)
        elif is_inside and path.is_symlink():  # it must lead to this tree's form of its target
            self.twin(path).symlink_to(self.twin(Path(os.path.realpath(path))))
        else:
            self.twin(path).symlink_to(path)


def _listing(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _narrowed(path: Path) -> bytes:
    """The text of a file in UTF-16 or UTF-32, and nothing for any other."""
    with suppress(OSError, UnicodeError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if Source(path, "", head := file.read(64)).wide_encoding:
                    return Source(path, "", head + file.read()).text
    return b""
