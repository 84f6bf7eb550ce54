"""Kernels whose text only a run puts together."""

import json

import pytest

from tests.corpus import planned
from tests.kernels import CALLER, HELPER, LOCAL, REMOTE_CALLER
from tests.proof.test_build_steps import IN_A_CLUSTER, READ, site_in
from tests.proof.test_joined_callers import INCLUDE

FORMS = {"0x%02x": ", ", "0x%02X": ",\n", "%d": ",", "'%c'": ",", "\\x%02x": '"\n"', "\\%03o": ""}
JIT = "Raw" + "Module"  # in pieces, or the proof of `samples/` would take this file for a JIT
IN_A_STRING = {"host.cpp": f'auto text = R"({HELPER}{CALLER.split(chr(10), 1)[1]})";\n'}
MAPS = "map" + "a.u64 %0, %1, %2;"
TIRX = f"T.ptx.map{'a'}.u64(peer, tile, 1)\nT.cuda.func_{'call'}(NAME, peer, source, bar, CODE)\n"


@pytest.mark.parametrize("files", [LOCAL, IN_A_STRING], ids=["header", "string"])
@pytest.mark.parametrize("form", FORMS)
def test_an_encoded_kernel_may_be_a_caller(files, form):
    def verdicts(text):
        encoded = FORMS[form].join(form % byte for byte in text.encode())
        sources = files | {"dump.h": f'char code[] = {{"{encoded}"}};\n'}
        return [each.verdict for each in planned({name: each.encode() for name, each in sources.items()}).sites]

    assert (verdicts("no kernel"), verdicts(REMOTE_CALLER)) == (["local"], ["unproven"])


@pytest.mark.parametrize(("text", "verdict"), [("TEXT", "local"), ("zlib.de" + "compress(TEXT)", "unproven")])
def test_what_a_jit_decodes_may_be_a_caller(text, verdict):
    files = {"jit.py": f"def build(text):\n    {JIT}(text)\n", "main.py": f"from jit import build\nbuild({text})\n"}
    assert site_in(LOCAL | files).verdict == verdict


@pytest.mark.parametrize(("code", "verdict"), [("''", "local"), (f"open(OP['file']){READ}", "unproven")])
def test_a_python_kernel_that_loads_cpp_may_be_a_caller(code, verdict):
    assert site_in(LOCAL | {"tools/main.py": f"CODE = {code}\n{TIRX}"}).verdict == verdict


@pytest.mark.parametrize(("callee", "verdict"), [("other", "local"), ("load_tile", "unproven")])
@pytest.mark.parametrize("name", ["main.ipynb", "README.md"])
def test_a_python_kernel_in_a_notebook_or_in_prose_is_a_caller(project, name, callee, verdict):
    code = "import tvm\n" + TIRX.replace("NAME", f'"{callee}"')
    text = json.dumps({"cells": [{"source": [code]}]}) if name.endswith("ipynb") else f"```python\n{code}```\n"
    assert project(LOCAL | {name: text}).verdicts() == [verdict]


@pytest.mark.parametrize(("opcode", "verdict"), [("mov.u64 %0, %1;", "local"), (MAPS, "unproven")])
@pytest.mark.parametrize(("name", "table"), [("isa/ops.py", "OPS = "), ("isa/ops.json", "")])
def test_a_bare_opcode_may_fill_a_templates_field(name, table, opcode, verdict):
    kernel = f'''K = """{INCLUDE} "copy.cuh"\n__global__ void k(char* p) {{ $setup load_tile(p, p, 0); }}"""\n'''
    kernel = kernel.replace("$setup", "__shared__ char s[8]; $setup").replace("(p, p, 0)", "(s, p, s)")
    assert site_in(LOCAL | {"main.py": kernel, name: table + json.dumps({"peer": opcode})}).verdict == verdict


MAPPING = "__cluster_map_" + "shared_rank"
FAR = {"far.cuh": f"__device__ inline void* partner(void* p) {{ return {MAPPING}(p, 1); }}\n"}
FAR["other.cu"] = f'{INCLUDE} "far.cuh"\n'
WITH_A_FIELD = f'''from ops.pair import route
K = f"""{INCLUDE} "copy.cuh"\n__global__ void k(char* p) {{{{
__shared__ char s[8]; {{route}} load_tile(s, p, s); }}}}"""
'''


@pytest.mark.parametrize(
    ("name", "text", "verdict"),
    [
        ("ops/pair.py", "route = ''", "local"),
        ("ops/pair.py", f"route = open('far.cuh'){READ}", "unproven"),
        ("ops/unused.py", "route = 'far.cuh'", "local"),
        ("dsl/ops.py", f"def route(p):\n    return {MAPPING}(p, 1)", "unproven"),
        ("dsl/ops.py", f"import cutlass\ndef route(p):\n    return {MAPPING}(p, 1)", "local"),
    ],
)
def test_any_module_may_fill_the_field_of_a_kernels_text(name, text, verdict):
    assert site_in(LOCAL | FAR | {"main.py": WITH_A_FIELD, name: text}).verdict == verdict


@pytest.mark.parametrize(
    ("module", "verdict"),
    [("tests/test_jit.py", "local"), ("jit.py", "unproven"), ("jit.js", "unproven"), ("a.ed", "unproven")],
)
def test_a_program_above_a_unit_may_put_a_fragment_into_it(project, module, verdict):
    assert project(LOCAL | {module: f'ROUTE = "p = {MAPPING}(p, 1);"\n'}).verdicts("--compile", "none") == [verdict]


@pytest.mark.parametrize(("module", "verdict"), [("other", "local"), ("registry", "unproven")])
def test_one_module_may_name_a_unit_and_another_rename_its_calls(module, verdict):
    jit = f"from {module} import UNIT  # see the registry\nbuild(open(UNIT){READ}.rep" + "lace(old, new))\n"
    files = {"own.cu": FAR["far.cuh"] + CALLER, "registry.py": "UNIT = 'own.cu'\n", "jit.py": jit}
    assert site_in(LOCAL | files).verdict == verdict


PROGRAMS = {
    "C++, by name": ("src/main.cpp", "int main() { nvrtcCreate" + 'Program(&p, edited("gpu/own.cu")); }'),
    "C++, by a variable": (
        "src/main.cpp",
        "int main() { nvrtcCreate" + 'Program(&p, edited("gpu/" + name + ".cu")); }',
    ),
    "Python": ("src/main.py", f"{JIT}(emit('copy.cuh', calls.partner, calls.load_tile))"),
    "a benchmark, by its argument": ("bench/tune.py", f"{JIT}(edited(open(sys.ar" + f"gv[1]){READ}))"),
    "a pipe": ("build.sh", "perl edit.pl own | nv" + "cc -x c -"),
}


@pytest.mark.parametrize("way", PROGRAMS)
@pytest.mark.parametrize(("others", "verdict"), [({}, "local"), (FAR, "unproven")])
def test_a_jit_may_bring_any_mapping_of_the_project_into_a_file(way, others, verdict):
    files = {f"gpu/{name}": text for name, text in (LOCAL | others).items()}
    assert site_in(files | dict([PROGRAMS[way]])).verdict == verdict


@pytest.mark.parametrize(("change", "verdict"), [("", "local"), (".rep" + "lace('//PAIR', '')", "unproven")])
def test_python_that_works_out_a_files_name_may_uncomment_a_construct(change, verdict):
    unit = CALLER.replace("  load_tile(", "  //PAIR __cluster_barrier_wait();\n  load_tile(")
    jit = f"{JIT}(open(name + '.c" + f"u'){READ}{change})"
    assert site_in(LOCAL | {"own.cu": unit, "jit.py": jit}).verdict == verdict


@pytest.mark.parametrize(("mask", "is_settled"), [("0x100", True), ("0x1000000", False)])
@pytest.mark.parametrize("name", ["jit.py", "jit.cpp"])
def test_a_program_may_put_a_change_of_the_rank_into_a_cluster_kernel(name, mask, is_settled):
    site = site_in(IN_A_CLUSTER | {name: f'route("to ^= {mask};");\n'})
    assert ("nvcc's PTX can settle it" in site.advice) is is_settled


@pytest.mark.parametrize(("mask", "verdict"), [("0x100", "local"), ("0x1000000", "unproven")])
def test_a_jit_may_bring_a_change_of_the_rank_into_a_file(mask, verdict):
    jit = f"{JIT}(edited(open(sys.ar" + f"gv[1]){READ}, 'to ^= {mask};'))"
    assert site_in(LOCAL | {"bench/tune.py": jit}).verdict == verdict


@pytest.mark.parametrize(
    ("text", "others", "verdict"),
    [
        ("", {"far.cuh": FAR["far.cuh"]}, "unproven"),
        ("", FAR, "local"),
        (f'{INCLUDE} "{{header}}"', FAR, "unproven"),
        ("", FAR | {"pair.py": f"build(prelude='{INCLUDE} <far.cuh>')"}, "unproven"),
    ],
    ids=["in no unit", "in no text", "by a field", "in another module"],
)
def test_a_generator_may_join_a_header_with_a_mapping_to_the_copys(text, others, verdict):
    module = f"UNIT = ('{INCLUDE} <copy.cuh>', '{text}')\n"
    assert site_in(LOCAL | others | {"emit.py": module}).verdict == verdict


ANY_HEADER = f'{INCLUDE} "{{header}}"'
SETTINGS = {"pkg/env.py": "TOP = 'gpu'"}
GENERATORS = {
    "a template": {"cmake/unit.cu.in": f'{INCLUDE} "@header@"'},
    "blanks and a hyphen": {"templates/unit.jinja": "#  inc" + "lude <tile-kit/{{ header }}>"},
    "a module that a build runs": {"tools/emit.py": f"UNIT = '{ANY_HEADER}'", "Makefile": "all:\n\t./emit.py"},
    "a module": {"pkg/emit.py": f"UNIT = '{ANY_HEADER}'"} | SETTINGS,
    "a pasted header": {"pkg/jit.py": f"subprocess.run([env('nv{'cc'}'), '-ptx'], open(f'{{name}}.c{'uh'}'){READ})"}
    | SETTINGS,
    "a forced header": {"pkg/jit.py": "flags = f'--pre-inc" + "lude={header}'"} | SETTINGS,
}


@pytest.mark.parametrize("way", GENERATORS)
def test_a_generator_need_not_spell_the_way_to_its_headers(way):
    files = {f"gpu/{name}": text for name, text in (LOCAL | FAR).items()}
    assert [site_in(files | each).verdict for each in ({}, GENERATORS[way])] == ["local", "unproven"]


def test_a_program_that_lists_its_headers_reaches_only_where_it_leads():
    files = {f"gpu/{name}": text for name, text in (LOCAL | FAR).items()}
    assert (
        site_in(files | SETTINGS | {"pkg/emit.py": f"UNIT, HEADERS = '{ANY_HEADER}', ['gemm/launch.inl']"}).verdict
        == "local"
    )


def test_no_build_speaks_for_a_header_that_a_generator_may_include():
    files = IN_A_CLUSTER | {"k.cu": f'{INCLUDE} "sizes.h"\n' + IN_A_CLUSTER["k.cu"], "sizes.h": ""}
    sites = (site_in(files | each) for each in ({}, GENERATORS["a module"]))
    assert ["nvcc's PTX can settle it" in each.advice for each in sites] == [True, False]


def test_a_template_with_a_mapping_needs_no_kernel_of_its_own():
    template = f'{INCLUDE} "@op@.cuh"\n' + FAR["far.cuh"] + "template void launch_@op@<@policy@>();\n"
    files = {f"gpu/{name}": text for name, text in LOCAL.items()}
    assert site_in(files | {"templates/unit.jinja": template}).verdict == "unproven"


MEETS = "__device__ inline unsigned partner(unsigned p) { __cluster_barrier_wait(); return p; }\n"


@pytest.mark.parametrize("name", ["far.cu", "third_party/far.cuh"])
def test_a_generator_may_include_any_file_with_a_mapping(name):
    files = {"own.cu": CALLER.replace(f'{INCLUDE} "copy.cuh"', HELPER), name: FAR["far.cuh"]}
    assert [site_in(files | each).verdict for each in ({}, GENERATORS["a template"])] == ["local", "unproven"]


def test_a_generator_may_include_any_header_with_a_construct():
    files = {f"gpu/{name}": text for name, text in (LOCAL | FAR | {"far.cuh": MEETS}).items()}
    assert [site_in(files | each).verdict for each in ({}, GENERATORS["a template"])] == ["local", "unproven"]


INSTANCE = "templ" + "ate void {op}_kernel<{argument}>();"


@pytest.mark.parametrize(
    ("name", "text", "is_a_jit"),
    [
        ("jit.py", f"NVCC = environ['NV{'CC'}']\nrun(NVCC, text + '{INSTANCE}')", True),
        ("jit.cpp", f'int main() {{ run("nv{"cc"}", text + "{INSTANCE}"); }}', True),
        ("jit.js", f"run('nv{'cc'}', text + '{INSTANCE}')", True),
        ("jit.cpp", "int main() { CALL(nvrtcCreate" + "Program, &program, text); }", True),
        ("setup.py", f"setup(extra_compile_args={{'nv{'cc'}': ['-O3']}})", False),
        ("build.sh", f"# include paths\nnv{'cc'} own.cu", False),
    ],
)
def test_a_program_that_runs_a_compiler_may_pick_a_mapping_of_the_unit(name, text, is_a_jit):
    unit = "template <int Rank> " + FAR["far.cuh"] + CALLER.replace(f'{INCLUDE} "copy.cuh"', HELPER)
    assert site_in({"own.cu": unit, name: text}).verdict == ("unproven" if is_a_jit else "local")


WITH_A_DECLARATION = {"templates/unit.jinja": f'{INCLUDE} "copy.cuh"\n{{{{ declaration }}}}\n'}
FLIPS = MEETS.replace("return p", "return p ^ 1 << " + "24")


@pytest.mark.parametrize(
    "files",
    [
        FAR | {"run.py": f"render(open('far.c{'uh'}'){READ})"},
        {"variant.cu": FAR["far.cuh"]},
        {"variant.cuh": FLIPS},
    ],
    ids=["read by name", "a unit with no kernel", "a rank's bits"],
)
def test_a_file_may_fill_a_templates_field(files):
    assert [site_in(LOCAL | WITH_A_DECLARATION | each).verdict for each in ({}, files)] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("variants.json", '{"group": "cg::this_%s()"}'),
        ("README.md", "Run `emit --sync 'cg::this_%s().sync();'`."),
        ("README.md", 'sync = r"""\ncg::this_%s().sync();\n"""'),
    ],
)
def test_an_expression_or_a_documented_value_is_a_fragment(name, text):
    sites = (site_in(LOCAL | {"jit.py": "", name: text % each}) for each in ("grid", "cluster"))
    assert [each.verdict for each in sites] == ["local", "unproven"]
