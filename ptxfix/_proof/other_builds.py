"""The compiler proves only what it is given. This finds where another build would give it other code."""

import re
from collections.abc import Iterator

from ptxfix._cuda.definition import Definition, word_at
from ptxfix._cuda.files import Arm
from ptxfix._cuda.heads import UNSPELLED, Kind
from ptxfix._cuda.lexer import words_of
from ptxfix._cuda.preprocessor import PASTES
from ptxfix._cuda.tree import Tree
from ptxfix._model import Step
from ptxfix._proof import links
from ptxfix._proof.constructs import pasted_by_a_library
from ptxfix._proof.facts import Facts
from ptxfix._proof.solo import Callees
from ptxfix._proof.switches import OF_THE_TOOLCHAIN
from ptxfix._source import Source, Span, readable

_CONSTANT = re.compile(rb"(?:\bconstexpr|\bstatic const|\busing\b)[^;=(){]*?\b(\w{2,})\s*=(?!=)")
_SWITCH = re.compile(
    rb"\bif\s+constexpr|\b(?:constexpr\s|static\s+const\s|^\s*const\s|template\s*<[^>]*)[\w\s]*\bbool\s+\w+\s*[=,>{]"
)
_ASSIGNED = re.compile(rb"\b(\w{2,})\s*=(?!=)")
# With no -rdc, nvcc takes such a variable for this unit's own, and a constant for zero.
_EXTERN = re.compile(rb"\bextern\b(?![^;{]*(?:__shared__|__global__|\b__nv\w+\s*\())[^;{]*+(?:;|\Z)")
_OF_THE_HOST = re.compile(
    rb"__(?:FILE__(?!, *__LINE__)|LINE__(?!\s*[,)])|DATE__|TIME\w*__|builtin_(?:FILE|LINE))|source_location"
    rb"|sizeof\s*\(\s*(?:(?:unsigned )?long(?: int| double)?|wchar_t)\s*\)|\b(?:LDBL|U?LONG|WCHAR)_M\w+"
)
# The host compiler and its flags decide these.
_PREDEFINED = re.compile(
    rb"__(?!CUDA|NV|VA_|FILE_|LINE_|FUNC|PRETTY_|DATE_|TIME)[A-Z]\w*|__has_\w+|_[A-Z]{2,}_\w+"
    rb"|_OPENMP|math_errhandling|FLT_EVAL_\w+"
)
# The optimiser answers these tests, and not always as a run would.
_FOLDED = re.compile(rb"__(?:nv\w*)?is(?:[A-Z]|space)\w+|is_\w+_from|__builtin_(?:constant_p|\w*object_size)")
_HARMLESS_PRAGMAS = rb"once|unroll|message|warning|omp|nv_diag|(?:GCC|clang) diagnostic"
_SAYS_NOTHING_TO_A_KERNEL = re.compile(rb"#\s*(?:error|warning|pragma\s+(?:%b))[^\n]*" % _HARMLESS_PRAGMAS)
_PRINTS = rb"""(?:printf\s*\(\s*"\x01*"(?:[\s,.\w]|"\x01*")*\)\s*;\s*)++"""
_FOR_ONE_THREAD = rb"if\s*\((?:[\s\d=!<>&|]|(?:thread|block)Idx\.[xyz])+\)\s*"
_ONLY_PRINTS = re.compile(rb"\s*+(?:(?:%b)?(?:%b|\{\s*%b\}\s*))*+" % (_FOR_ONE_THREAD, _PRINTS, _PRINTS))


def varying(facts: Facts, callees: Callees) -> Iterator[Step]:
    """Anywhere in the kernel's units, since names do not show all the code that picks a template's arguments."""
    tree, reached = facts.tree, list(callees.everything())
    installed = _of_host_libraries(tree, callees.files | callees.spare)
    own, reached = tree.own(callees.files - installed), [each for each in reached if each.source not in installed]
    for source in own:
        yield from _in_directives(tree, source)
    for definition in dict.fromkeys((*reached, *(each for source in own for each in tree.definitions(source)))):
        is_spare = definition.source not in callees.files and definition.source in callees.spare
        if is_spare and definition.names != {UNSPELLED}:
            yield Step(definition.title, "a file that a build may put in")
        yield from _spelled_by_a_script(facts, definition)
        yield from _renamed(tree, definition, callees.files)
        yield from _within(tree, definition)
    yield from filter(None, [callees.cut_short])
    yield from facts.missing_headers.stood_in_for(callees.files)
    if mapping := facts.namesakes_with_mappings.sign_for(callees.words, callees.files):
        yield mapping._replace(note="code that a build may put in")
    if statement := facts.mappings.rank_in_a_string:
        yield statement._replace(note="a program's text that changes a rank")
    for script in facts.changes.rewriting(callees.files):
        yield Step(facts.changes.commands.sign_of_writing(script), "a script that may write to a file of its unit")
    for script in facts.changes.generators.of_units(callees.files):
        yield Step(facts.changes.commands.sign_of_writing(script), "a script that writes a unit")
    for script in facts.changes.generators.naming_a_header(callees.files, facts.texts):
        yield Step(Span(script, 0, 0), "a program that names a header of its unit")
    for file in filter(facts.written_includes.may_compute_a_way_to, own):
        yield Step(Span(file, 0, 0), "a program that may work out an `#include` of the file")
    for program in facts.changes.generators.run_by_a_build():
        yield Step(Span(program, 0, 0), "a program that a build may run to write a header")
    for script in tree.scripts.changing_the_language:
        yield Step(Span(script, 0, 0), "a flag that changes the language")


def may_hide_a_mapping(definition: Definition) -> bool:
    """An operator does from the trace, and a switch from the PTX."""
    is_an_operator = UNSPELLED in definition.names and definition.holds_device_code
    return is_an_operator or _SWITCH.search(definition.code) is not None


def _of_host_libraries(tree: Tree, files: frozenset[Source]) -> frozenset[Source]:
    """Such as cuBLAS's, where `-I` gives them."""
    includes = (each for source in tree.own(files) for each in tree.includes.of(source))
    headers = frozenset(it for each in includes if tree.library.is_host_only(each.name) for it in each.targets)
    headers |= {each for each in files if tree.library.is_host_only(each.path.name)}
    return frozenset(it for it in tree.includes.below(headers) if not it.path.is_relative_to(tree.workspace.project))


def _within(tree: Tree, definition: Definition) -> Iterator[Step]:
    if found := _OF_THE_HOST.search(definition.code):
        place = Span(definition.source, definition.start + found.start(), definition.start + found.end())
        yield Step(place, f"`{readable(found[0])}`, which depends on the host,")
    for word in sorted(filter(_FOLDED.fullmatch, definition.words)):
        yield Step(
            definition.mention(word) or definition.title, f"`{readable(word)}`, which `-G` may answer otherwise,"
        )
    for word in sorted(filter(_PREDEFINED.fullmatch, definition.written_words - definition.macro_names)):
        yield Step(definition.mention(word) or definition.title, f"`{readable(word)}`, which depends on the host,")
    if links.is_weak(definition) or (definition.holds_device_code and _EXTERN.search(definition.code)):
        yield Step(definition.title, "a definition that another unit may give")
    if b"printf" in definition.names:
        yield Step(definition.title, "a `printf` of the program's own")
    yield from pasted_by_a_library(definition)
    for name in (each for each in definition.namespaces if _may_be_merged(tree, each)):
        yield Step(definition.title, f"the namespace `{readable(name)}`, which a build may rename,")
    yield from _overridable(definition, definition.written_words)
    yield from _tested_by_expansion(tree, definition)


def _tested_by_expansion(tree: Tree, definition: Definition) -> Iterator[Step]:
    """As in `IS_ENABLED(CONFIG_X)`: one macro expands a word, and hands it to another that pastes or quotes it."""
    preprocessor, source = tree.preprocessor, definition.source
    definers = preprocessor.defines.definers
    quoting = (
        use for use in definition.uses_of("#") if definition.holds_device_code or not _is_a_statement(definition, use)
    )
    for use in (*definition.uses_of(PASTES), *quoting):
        own = {word for word in words_of(use.text) if tree.own(frozenset(definers(word.decode("latin-1"), source)))}
        brought = {each.encode("latin-1") for each in preprocessor.brought_by(own, source)}
        if preprocessor.macros_among(brought, source):
            yield Step(use, "a macro that may test a switch")


def _is_a_statement(definition: Definition, use: Span) -> bool:
    before = definition.code[: use.start - definition.start].rstrip()
    return use.source.text.startswith(b";", use.end) and before.endswith((b";", b"{", b"}", b")", b"else"))


def _may_be_merged(tree: Tree, namespace: bytes) -> bool:
    flags = tree.flags.values.get(readable(namespace), ())
    assigned = tree.scripts.assignments.get(namespace, set())
    others = assigned.union(*(words_of(each.text) for each in flags)) - {namespace}
    return any(tree.matches(each, rb"namespace\s+%b\b" % name) for name in others for each in tree.words.holding(name))


def _spelled_by_a_script(facts: Facts, definition: Definition) -> Iterator[Step]:
    """A macro that a script names, or a constant that it gives a value."""
    is_a_macro = definition.kind is Kind.MACRO
    constant = _ASSIGNED if definition.kind is Kind.OBJECT or definition.head_says("enum") else _CONSTANT
    names = definition.names if is_a_macro else set(constant.findall(definition.code))
    for name in sorted(each for each in names if not definition.preprocessor.is_given(readable(each))):
        setting = re.compile(rb"""\b%b(?:\s*=|["']?:(?!:))""" % re.escape(name))
        for script in (each for each in facts.tree.scripts.spelling(name) if each is not definition.source):
            if is_a_macro or (setting.search(facts.texts.of(script))):
                yield Step(definition.title, f"`{readable(name)}`, which {script.name} spells,")
        for page in facts.tree.workspace.prose if definition.kind is Kind.OBJECT else ():
            if name in page.text and setting.search(page.text):
                yield Step(definition.title, f"`{readable(name)}`, to which {page.name} gives a value,")


def _renamed(tree: Tree, definition: Definition, files: frozenset[Source]) -> Iterator[Step]:
    """A build may put `-D` before any `name=other`."""
    assignments = tree.scripts.assignments
    for word in sorted(definition.written_words & assignments.keys()) if definition.holds_device_code else ():
        others = (each for name in assignments[word] - {word} for each in tree.named(name, files))
        if any(each.holds_device_code for each in others) and not definition.preprocessor.is_given(readable(word)):
            yield Step(definition.mention(word) or definition.title, f"`{readable(word)}`, which a build may rename,")


def _overridable(definition: Definition, words: set[bytes]) -> Iterator[Step]:
    preprocessor = definition.preprocessor
    macro_names = preprocessor.macros_among(words, definition.source)
    for word in sorted(words):
        if word in macro_names or OF_THE_TOOLCHAIN.fullmatch(word):
            name, place = word.decode(), definition.mention(word) or definition.title
            macros = preprocessor.definitions(word_at(place, name))
            is_outside = name in preprocessor.flags.values or OF_THE_TOOLCHAIN.fullmatch(word)
            if preprocessor.may_override(name, macros) if macros else is_outside and not preprocessor.is_given(name):
                yield Step(place, f"`{name}`, which a build may set,")


def _in_directives(tree: Tree, source: Source) -> Iterator[Step]:
    file, known = tree.file(source), tree.preprocessor.arms
    yield from (Step(each.span, "a `#line`") for each in file.directives if each.name == "line" or each.name.isdigit())
    for arm in (each for group in file.groups for each in group):
        if (known.varies(arm) or known.may_be_switched_on(arm)) and not _only_reports(tree, arm):
            yield Step(arm.directive.span, f"`{arm.condition}`, which a build decides,")
    for include in tree.includes.of(source):
        if include.offset < 0:
            if include.targets:
                yield Step(Span(include.targets[0], 0, 0), "a header that a flag puts in")
        elif len(include.targets) > 1 or include.is_computed or any(map(tree.includes.is_configured, include.targets)):
            place = Span(source, include.offset, include.offset + len("#include"))
            yield Step(place, "a header that the build picks or writes")


def _only_reports(tree: Tree, arm: Arm) -> bool:
    """It prints plain variables, in statements of its own."""
    file = arm.directive.file
    code = _SAYS_NOTHING_TO_A_KERNEL.sub(b"", file.masked[arm.directive.end : arm.end])
    if not code.strip():
        return True
    if not _ONLY_PRINTS.fullmatch(code) or tree.preprocessor.macros_among(words_of(code), file.source):
        return False
    around = file.without_directives()
    before, after = around[: arm.directive.start].rstrip(), around[arm.group[-1].end :].lstrip()
    return before.endswith((b";", b"{", b"}")) and not after.startswith(b"else")
