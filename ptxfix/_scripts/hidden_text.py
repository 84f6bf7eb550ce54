"""CUDA that only a run can read. It may hold any kernel, which may call anything."""

import re
from collections.abc import Iterator

from ptxfix._cuda.encodings import encodings_of
from ptxfix._cuda.tree import Tree
from ptxfix._model import Step
from ptxfix._scripts.loaders import READS, compiling, doing, python_with
from ptxfix._source import Span

DECODES = re.compile(rb"(?:b\d\ddecode|a85decode|decompress|unhexlify|fromhex|urlopen|(?:pickle|marshal)\.loads?)\(")
_DECODER_WORDS = b"base64 binascii decompress fromhex urlopen pickle marshal".split()
CALLS_CPP = b"func_call call_extern call_pure_extern import_source declare_device extern_elementwise".split()
_CALL_OF_CPP = re.compile(rb"(?:%b)\(" % b"|".join(CALLS_CPP))
_ENCODED_KERNEL = encodings_of(b"__global__")


def encoded_kernels(tree: Tree) -> Iterator[Step]:
    for source in (each for each in tree.workspace.sources if not tree.is_library(each)):
        for found in filter(None, (each.search(source.text) for each in _ENCODED_KERNEL)):
            yield Step(Span(source, *found.span()), "an encoded kernel")
    jits = compiling(tree)
    decoders = doing(tree, python_with(tree, _DECODER_WORDS) if jits else (), DECODES)
    yield from (Step(place, "text that a JIT decodes") for module, place in decoders.items() if module in jits)


def kernels_that_load_cpp(tree: Tree) -> Iterator[Step]:
    """In Python. The names of the file and of the function may both come from anywhere."""
    callers = {each for word in CALLS_CPP for each in tree.scripts.spelling(word)}
    modules = doing(tree, sorted(callers, key=lambda each: each.name), _CALL_OF_CPP)
    reading = (each for each in modules if READS.search(each.text))
    return (Step(Span(each, 0, 0), "C++ that a kernel in Python loads") for each in reading)
