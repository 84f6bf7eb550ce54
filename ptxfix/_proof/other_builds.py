"""The compiler proves only what it is given. This finds where another build would give it other code."""

import re
from collections.abc import Iterable, Iterator

from ptxfix._cuda.definition import Definition, word_at
from ptxfix._cuda.files import Arm
from ptxfix._cuda.heads import UNSPELLED, Kind
from ptxfix._cuda.lexer import offsets_of, words_of
from ptxfix._cuda.preprocessor import PASTES
from ptxfix._cuda.tree import Tree
from ptxfix._library import is_reserved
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
_HARMLESS_PRAGMAS = rb"once|unroll|message|warning|omp|nv_diag|(?:GCC|clang) diagnostic"
# What changes the meaning of code that does not name it.
_REACHES_BEYOND = re.compile(
    rb"(?<!using )\bnamespace\b|static_assert|_Pragma|__COUNTER__"
    rb"|#\s*(?:undef|pragma\b(?!\s*(?:%b)))" % _HARMLESS_PRAGMAS
)
_OUTLASTS_A_HEADER = re.compile(rb"(?i)pragma\W+(?:pack|pop_macro)|#\s*undef")
_RENUMBERS = re.compile(rb"(?m)^[ \t]*#[ \t]*(?:line\b|\d)")
_SAYS_NOTHING_TO_A_KERNEL = re.compile(rb"#\s*(?:error|warning|pragma\s+(?:%b))[^\n]*" % _HARMLESS_PRAGMAS)
_PRINTS = rb"""(?:printf\s*\(\s*"\x01*"(?:[\s,.\w]|"\x01*")*\)\s*;\s*)++"""
_FOR_ONE_THREAD = rb"if\s*\((?:[\s\d=!<>&|]|(?:thread|block)Idx\.[xyz])+\)\s*"
_ONLY_PRINTS = re.compile(rb"\s*+(?:(?:%b)?(?:%b|\{\s*%b\}\s*))*+" % (_FOR_ONE_THREAD, _PRINTS, _PRINTS))


def varying(facts: Facts, callees: Callees) -> Iterator[Step]:
    """The places in all that a kernel reaches, and in all that picks its template arguments."""
    tree, reached = facts.tree, set[Source]()
    for definition in callees.everything():
        reached.add(definition.source)
        is_spare = definition.source not in callees.files and definition.source in callees.spare
        if is_spare and definition.names != {UNSPELLED}:
            yield Step(definition.title, "a file that a build may put in")
        yield from _around(definition)
        yield from _spelled_by_a_script(facts, definition)
        yield from _renamed(tree, definition, callees.files)
        if _may_shape_a_kernel(tree, definition, callees.files):
            yield from _within(tree, definition)
    for launcher in callees.launchers:
        yield from _within(tree, launcher)
    yield from filter(None, [callees.cut_short])
    yield from facts.missing_headers.stood_in_for(callees.files)
    if mapping := facts.namesakes_with_mappings.sign_for(callees.words, callees.files):
        yield mapping._replace(note="code that a build may put in")
    for source in tree.own(callees.files):
        yield from _in_directives(tree, source, reached)
        yield from _between_definitions(tree, source)
        yield from _for_a_library(tree, source, callees.files)
    for script in facts.changes.rewriting(callees.files):
        yield Step(facts.changes.commands.sign_of_writing(script), "a script that may write to a file of its unit")
    for script in facts.changes.generators.of_units(callees.files):
        yield Step(facts.changes.commands.sign_of_writing(script), "a script that writes a unit")
    for script in facts.changes.generators.naming_a_header(callees.files, facts.texts):
        yield Step(Span(script, 0, 0), "a program that names a header of its unit")
    for program in facts.changes.generators.run_by_a_build():
        yield Step(Span(program, 0, 0), "a program that a build may run to write a header")
    for script in tree.scripts.changing_the_language:
        yield Step(Span(script, 0, 0), "a flag that changes the language")


def may_hide_a_mapping(definition: Definition) -> bool:
    """An operator does from the trace, and a switch from the PTX."""
    is_an_operator = UNSPELLED in definition.names and definition.holds_device_code
    return is_an_operator or _SWITCH.search(definition.code) is not None


def _may_shape_a_kernel(tree: Tree, definition: Definition, files: frozenset[Source]) -> bool:
    """A plain host function does if it names a template, or device code that it may hand to one."""
    if not definition.is_host_function or definition.is_template or definition.holds_device_code:
        return True
    named = (each for word in definition.words for each in tree.index().get(word, ()) if each.source in files)
    code = (each for each in named if each.kind is not Kind.MACRO)
    return any(each.holds_device_code and (each.is_template or each.says("__device__")) for each in code)


def _within(tree: Tree, definition: Definition) -> Iterator[Step]:
    if found := _OF_THE_HOST.search(definition.code):
        place = Span(definition.source, definition.start + found.start(), definition.start + found.end())
        yield Step(place, f"`{readable(found[0])}`, which depends on the host,")
    for word in sorted(filter(_PREDEFINED.fullmatch, definition.written_words - definition.macro_names)):
        yield Step(definition.mention(word) or definition.title, f"`{readable(word)}`, which depends on the host,")
    if links.is_weak(definition) or (definition.holds_device_code and _EXTERN.search(definition.code)):
        yield Step(definition.title, "a definition that another unit may give")
    if b"printf" in definition.names:
        yield Step(definition.title, "a `printf` of the program's own")
    yield from pasted_by_a_library(definition)
    yield from _deciding(definition, definition.arms)
    yield from _overridable(definition, definition.written_words)
    yield from _tested_by_expansion(tree, definition)


def _for_a_library(tree: Tree, source: Source, files: frozenset[Source]) -> Iterator[Step]:
    """The program's macros that only a library's headers use."""
    for macro in (each for each in tree.definitions(source) if each.kind is Kind.MACRO):
        steps = list(_deciding(macro, macro.arms))
        texts = (each.text for each in files if steps and tree.is_library(each))
        uses = (at for text in texts for name in macro.names for at in offsets_of(name, text))
        is_the_toolkits = any(name == b"NDEBUG" or is_reserved(readable(name)) for name in macro.names)
        if is_the_toolkits or next(uses, None) is not None:
            yield from steps


def _around(definition: Definition) -> Iterator[Step]:
    """What decides whether it is there, and what it is declared as."""
    head_end = definition.body or definition.end
    return _deciding(definition, (each for each in definition.arms if each.directive.start < head_end))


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


def _between_definitions(tree: Tree, source: Source) -> Iterator[Step]:
    """No name leads to these, so they count wherever they stand in the unit."""
    file = tree.file(source)
    code = file.without_directives()
    yield from (Step(Span(source, *each.span()), "a `#line`") for each in _RENUMBERS.finditer(file.masked))
    for arm in (each for group in file.groups for each in group):
        start, end = arm.directive.end, arm.end
        is_a_fragment = code[start:end].rstrip()[-1:] not in b";{}"
        if (is_a_fragment or _REACHES_BEYOND.search(file.masked, start, end)) and tree.preprocessor.arms.varies(arm):
            yield _decided_by_a_build(arm)
    for definition in tree.definitions(source):
        macros = definition.macro_names if definition.kind is Kind.LOOSE or not definition.names else set()
        for name in (each for each in definition.namespaces if _may_be_merged(tree, each)):
            yield Step(definition.title, f"the namespace `{readable(name)}`, which a build may rename,")
        for name in sorted({*macros, *definition.namespaces}):
            for macro in (each for each in tree.named(name, tree.includes.near(source)) if each.kind is Kind.MACRO):
                yield from _deciding(macro, macro.arms)


def _may_be_merged(tree: Tree, namespace: bytes) -> bool:
    flags = tree.flags.values.get(readable(namespace), ())
    others = tree.scripts.assignments.get(namespace, set()).union(*(words_of(each.text) for each in flags)) - {
        namespace
    }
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


def _deciding(definition: Definition, arms: Iterable[Arm]) -> Iterator[Step]:
    known = definition.preprocessor.arms
    open_arms = (arm for arm in arms if known.varies(arm) or known.may_be_switched_on(arm))
    return (_decided_by_a_build(arm) for arm in open_arms if not _only_reports(definition, arm))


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


def _in_directives(tree: Tree, source: Source, reached: set[Source]) -> Iterator[Step]:
    def matters(header: Source) -> bool:
        return header in reached or (not tree.is_library(header) and _OUTLASTS_A_HEADER.search(header.text) is not None)

    file = tree.file(source)
    for include in tree.includes.of(source):
        is_unread = not include.targets and not tree.library.is_host_only(include.name)
        is_reached = any(map(matters, tree.includes.below(frozenset(include.targets))))
        if include.offset < 0 and is_reached and not any(map(tree.includes.is_included, include.targets)):
            yield Step(Span(include.targets[0], 0, 0), "a header that a flag puts in")
        elif include.offset >= 0 and (is_unread or is_reached):
            place, arm = Span(source, include.offset, include.offset + len("#include")), file.arm_at(include.offset)
            if (
                len(include.targets) > 1
                or include.is_computed
                or any(map(tree.includes.is_configured, include.targets))
            ):
                yield Step(place, "a header that the build picks or writes")
            elif arm and any(map(tree.preprocessor.arms.varies, arm.with_ancestors())):
                yield _decided_by_a_build(arm)


def _decided_by_a_build(arm: Arm) -> Step:
    return Step(arm.directive.span, f"`{arm.condition}`, which a build decides,")


def _only_reports(definition: Definition, arm: Arm) -> bool:
    """It prints plain variables, in statements of its own."""
    file = arm.directive.file
    code = _SAYS_NOTHING_TO_A_KERNEL.sub(b"", file.masked[arm.directive.end : arm.end])
    if not code.strip():
        return True
    if not _ONLY_PRINTS.fullmatch(code) or not definition.macro_names.isdisjoint(words_of(code)):
        return False
    around = file.without_directives()
    before, after = around[: arm.directive.start].rstrip(), around[arm.group[-1].end :].lstrip()
    return before.endswith((b";", b"{", b"}")) and not after.startswith(b"else")
