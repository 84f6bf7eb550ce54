"""The files that scripts give to a compiler, whatever their names and places say."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import translate
from pathlib import Path

from ptxfix._source import Source
from ptxfix._workspace.kinds import FileKind, Hint, by_name
from ptxfix._workspace.walk import Entry

_NAMES_ALONE = bytes(each if re.match(rb"[\w.~+\x80-\xff-]", bytes([each])) else ord(" ") for each in range(256))
_REMOVAL = re.compile(rb"rm (?<!\wrm )[^\n;&|]*")
_PACKED = re.compile(r"(?i)\.(?:t?gz|t?bz2?|t?xz|t?zst|lz4|tar|zip|7z|rar|whl|bundle|b64|base64|gpg)(?:\.\w\w\d?)?$")
_UNPACKS = re.compile(
    rb"\b(?:tar (?:-\S+ )*-?\w*x|(?:7z|ar|jar|rar) x|unzip\b|ARCHIVE_EXTRACT|unpack_archive|(?i:tarfile|zipfile)).*"
)
_UNPACKS_ANY = re.compile(_UNPACKS.pattern + rb"[*$]")
JITS = (b"nvrtc", b"RawKernel", b"RawModule", b"SourceModule", b"load_inline")
_DEVICE_LINK_FLAG = re.compile(rb"-(?:rdc|dc\b|dlink|device-c|relocatable-device)")
_AS_CUDA = re.compile(rb"-x\W+cu\b")
_CMAKE_LANGUAGE = re.compile(rb"\([^()]*\bLANGUAGE\W+CUDA\b")
_VARIABLE = re.compile(rb"[$%]")
# An assignment, or a list of arguments, with no file in it.
_SETS_FLAGS = re.compile(rb"""\s*(?:export +)?\w+ *[:+?]?=(?!.*\w\.\w)|(?!.*\.\w+["']).*\Wcu["'],""")
_PATH = re.compile(rb"[\w.~/*-]+")
_OBJECT_SUFFIXES = (".o", ".obj", ".a", ".cubin", ".fatbin")
_OBJECT = re.compile(rb"(-o +\S*?)?([\w*-]+(?:%b))\b" % "|".join(map(re.escape, _OBJECT_SUFFIXES)).encode())
_MADE_LIBRARY = re.compile(rb"(?:add_library\(\s*|(?:-o|ar -?\w+) +\S*?lib)([\w-]+)(?![^)\n]*IMPORTED)")


def spells_a_device_link(script: Source) -> bool:
    return b"SEPARABLE_COMPILATION" in script.text or _DEVICE_LINK_FLAG.search(script.text) is not None


def built_as_cuda(script: bytes) -> Iterator[str]:
    """The paths beside each `-x cu` or `LANGUAGE CUDA`; all of the script's, if a variable is used or set there.

    Such a file holds code, whatever its name says.
    """
    lines = filter(_AS_CUDA.search, script.splitlines() if _AS_CUDA.search(script) else ())
    commands = [*lines, *(_CMAKE_LANGUAGE.findall(script) if b"LANGUAGE" in script else ())]
    is_indirect = any(_VARIABLE.search(each) or _SETS_FLAGS.match(each) for each in commands)
    texts = [script.replace(b"%.", b"*.")] if is_indirect else commands
    return (os.fsdecode(path) for each in texts for path in _PATH.findall(each))


def unit_names(script: bytes) -> set[str]:
    """Those that it may give to nvcc, in whatever folder it finds them."""
    lines = script.splitlines() if b"nvcc" in script or b"CUDA" in script else ()
    names = b" ".join(each for each in lines if b".cu" in each).translate(_NAMES_ALONE).split()
    return {os.fsdecode(each) for each in names if each.endswith(b".cu") and each != b".cu"}


def named_by(scripts: Iterable[Source], files: Iterable[Entry]) -> Iterator[Entry]:
    """A script may take any file that it names, or whose suffix it does, for code or for flags."""
    paths = {each: Path(each.seen) for each in files}
    suffixes = {re.escape(os.fsencode(each.suffix[1:])) for each in paths.values()}
    has_a_suffix = re.compile(rb"\.(?:%b)(?!\w)" % b"|".join(sorted(suffixes))).search
    names = set[bytes]()
    for script in (each for each in scripts if has_a_suffix(each.text)):
        text = _REMOVAL.sub(b"", script.text)
        names.update(text.translate(_NAMES_ALONE).split())
    return (each for each, path in paths.items() if not names.isdisjoint(map(os.fsencode, (path.name, path.suffix))))


def backups(files: Iterable[Entry]) -> Iterator[Entry]:
    """Those of C++, such as `k.cu.orig`."""
    return (each for each in files if by_name(Path(each.seen).stem) is FileKind.CUDA)


def binaries(files: Sequence[Entry], scripts: Sequence[Source], stems: set[str]) -> Iterator[tuple[str, str]]:
    """Each with why it cannot be read. `stems` are those of the units, whose own objects do not count."""
    builds = [each.text for each in scripts if b"nvcc" in each.text or b"NVCC" in each.text]
    if objects := [Path(each.seen) for each in files if each.seen.endswith(_OBJECT_SUFFIXES)]:
        for path in _linked_with_no_source(objects, scripts, builds, stems):
            yield str(path), "is linked as device code, with no source"
    unpacking = b" ".join(line for each in builds for line in _UNPACKS.findall(each))
    unpacked = set(map(os.fsdecode, unpacking.translate(_NAMES_ALONE).split()))
    for seen, _ in files:
        name = seen.rpartition(os.sep)[2]
        if (name in unpacked and by_name(name) is Hint.NO_CODE) or _may_unpack_to_cpp(seen, scripts):
            yield seen, "is compressed or encoded"


def _linked_with_no_source(
    objects: Iterable[Path], scripts: Sequence[Source], builds: Sequence[bytes], stems: set[str]
) -> list[Path]:
    flagged = [each.text for each in scripts if spells_a_device_link(each)]
    if not flagged:
        return []
    linking = [_REMOVAL.sub(b"", each) for each in dict.fromkeys([*flagged, *builds])]
    made = {f"lib{os.fsdecode(name)}.a" for each in scripts for name in _MADE_LIBRARY.findall(each.text)}
    inputs = {os.fsdecode(name) for each in linking for is_output, name in _OBJECT.findall(each) if not is_output}
    is_linked = re.compile("|".join(map(translate, [*inputs, "*.a"]))).match
    linked = (each for each in objects if is_linked(each.name) and each.name not in made)
    return [each for each in linked if not _is_made_of_a_unit(each, stems, linking)]


def _is_made_of_a_unit(file: Path, stems: set[str], scripts: Sequence[bytes]) -> bool:
    """Not if a script only takes it from a folder."""
    path = os.fsencode(f"{file.parent.name}/{file.name}")
    taking = [each for each in scripts if path in each]
    is_made = not taking or any(re.search(rb"-o +\S*%b|%b *:" % ((re.escape(path),) * 2), each) for each in taking)
    return file.stem in stems and is_made


def _may_unpack_to_cpp(path: str, scripts: Sequence[Source]) -> bool:
    """By its name, since a script may spell that or its whole folder, or since a build unpacks any file."""
    name = path.rpartition(os.sep)[2]
    if not (packed := _PACKED.search(name)):
        return False
    parts = (re.split(r"[\W_]", name)[0], packed[0].split(".")[1], Path(path).parent.name)
    spelled = re.compile(rb"(?:%b|[$*{%%])[^\s/]*\.%b\b|%b/\*[\s;]" % tuple(re.escape(os.fsencode(it)) for it in parts))
    builds = (each.text for each in scripts if b"nvcc" in each.text or b"CUDA" in each.text)
    is_unpacked = any(spelled.search(each.text) for each in scripts) or any(map(_UNPACKS_ANY.search, builds))
    return by_name(name[: packed.start()]) is FileKind.CUDA or is_unpacked
