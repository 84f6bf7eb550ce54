"""CUDA in Python strings, C++ strings and templates."""

import ast

import pytest

from ptxfix import fix_source
from tests.python.tirx import kernel

ASM = """\
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 64, [%2];\\n"
               :: "r"(to), "l"(source), "r"(full) : "memory");
"""
HELPER = f"""\
__device__ void load(void* tile, const void* source, void* bar) {{
  unsigned to = __cvta_generic_to_shared(tile), full = __cvta_generic_to_shared(bar);
{ASM}}}
"""
KERNEL = """\
extern "C" __global__ void k(const char* source) {
  __shared__ char tile[256];
  __shared__ unsigned long long bar;
  load(tile + 64, source, &bar);
}
"""
CUDA = HELPER + KERNEL
PEER_KERNEL = KERNEL.replace("tile + 64", "__cluster_map_shared_rank(tile, 1)")


def escaped(code):
    return code.replace("\\", "\\\\").replace('"', '\\"')


def by_line(code):
    return "\n".join(f'    "{escaped(line)}\\n"' for line in code.splitlines())


def doubled(code, characters):
    return "".join(letter * 2 if letter in characters else letter for letter in code)


def python_sites(code, **keywords):
    return [(site.verdict, site.fixed) for site in fix_source(code, language="python", **keywords).sites]


PYTHON_SPELLINGS = {
    "raw": f"r'''{CUDA}'''",
    "triple": '"""' + CUDA.replace("\\", "\\\\") + '"""',
    "one line": repr(CUDA),
    "line by line": f"(\n{by_line(CUDA)}\n)",
    "bytes": f"{CUDA.encode()!r}.decode()",
    "sum": f"r'''{HELPER}''' + r'''{KERNEL}'''",
    "f-string": "rf'''" + doubled(CUDA, "{}").replace("64", "{SIZE}") + "'''",
    "format": "r'''" + doubled(CUDA, "{}").replace("64", "{size}") + "'''.format(size=SIZE)",
    "percent": "r'''" + doubled(CUDA, "%").replace("64", "%(size)d") + "''' % {'size': SIZE}",
    "replace": "r'''" + CUDA.replace("64", "_SIZE_") + "'''.replace('_SIZE_', str(SIZE))",
}


@pytest.mark.parametrize("spelling", PYTHON_SPELLINGS)
@pytest.mark.parametrize("guard", ["arch", "none"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_python_string_gets_the_edit_that_its_cuda_would(spelling, guard, newline):
    code = f"# é\nSIZE = 64\nSOURCE = {PYTHON_SPELLINGS[spelling]}\n".replace("\n", newline)
    result = fix_source(code, language="python", guard=guard)
    (site,) = result.sites
    assert (site.verdict, site.line) == ("local", code[: code.index("asm volatile")].count("\n") + 1)
    values = {}
    exec(result.text, values)  # our own fixture
    assert values["SOURCE"] == fix_source(CUDA, guard=guard).text != CUDA
    assert result.text.count("\n") == result.text.count(newline)
    assert fix_source(result.text, language="python", guard=guard).text == result.text


def test_a_string_that_is_written_line_by_line_stays_so():
    assert (
        fix_source(f"S = (\n{by_line(CUDA)}\n)", language="python").text
        == f"S = (\n{by_line(fix_source(CUDA).text)}\n)"
    )


def test_fields_stay_fields_in_the_new_arm():
    code = f"SIZE = 64\nSOURCE = {PYTHON_SPELLINGS['f-string']}\n"
    assert fix_source(code, language="python").text.count("[%1], {SIZE}, [%2]") == 2


@pytest.mark.parametrize(
    ("prefix", "special", "field", "rest"),
    [
        ("r", "{}", "{}", ".format(16)"),
        ("r", "{}", "{.real}", ".format(16)"),
        ("r", "%", "%u", " % 16"),
        ("r", "%", "%4ld", " % 16"),
        ("r", "%", "%#xu", " % 16"),
        ("rf", "{}", "{next(offsets)}", ""),
    ],
)
def test_a_field_that_counts_arguments_or_makes_a_call_is_not_repeated(prefix, special, field, rest):
    text = doubled(CUDA, special).replace("(source)", f"(source + {field})")
    code = f"SOURCE = {prefix}'''{text}'''{rest}\n"
    assert python_sites(code) == [("local", False)]
    assert python_sites(code, guard="none") == [("local", True)]


@pytest.mark.parametrize("spelling", ["line by line", "f-string", "percent"])
def test_the_trap_is_quoted_too(spelling):
    written = PYTHON_SPELLINGS[spelling].replace("{SIZE}", "64").replace("%(size)d", "64")
    code = f"SIZE = 64\nSOURCE = {written}\n".replace("tile + 64", "outside()")
    values = {}
    exec(fix_source(code, language="python", unproven="trap").text, values)
    assert values["SOURCE"] == fix_source(CUDA.replace("tile + 64", "outside()"), unproven="trap").text
    assert "trap" in values["SOURCE"]


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("tile[256]", "tile[{n}]", "local"),
        ("const char* source", "const {n}* source", "local"),
        ("tile + 64", "{n}", "unproven"),
        ("tile + 64", "tile + {n}", "unproven"),
        ("  load(", "  {n}\n  load(", "unproven"),
        ("  asm volatile", "  {n}\n  asm volatile", "unproven"),
        ('extern "C"', '{n}\nextern "C"', "unproven"),
        ("::bytes", "::bytes{n}", "unproven"),
    ],
)
def test_holes(project, old, new, verdict):
    in_python = "def source(n):\n    return rf'''" + doubled(CUDA, "{}").replace(old, new) + "'''\n"
    assert python_sites(in_python) == [(verdict, verdict == "local")]
    template = CUDA.replace(old, new.replace("{n}", "{{ n }}"))
    assert project({"k.cu.jinja": template}).verdicts() == [verdict]


def test_a_field_is_not_taken_for_the_variable_of_its_name():
    template = doubled(CUDA, "{}").replace("  asm volatile", "  to = {full};\n  asm volatile")
    assert [site.verdict for site in fix_source(f'auto code = R"({template})";').sites] == ["unproven"]


def test_every_string_that_a_helper_joins_counts():
    code = f"import cupy\nH = r'''{HELPER}'''\ncupy.RawKernel(H + r'''{KERNEL}''', 'k')\n"
    assert python_sites(code) == [("local", True)]
    assert python_sites(code + f"cupy.RawKernel(H + r'''{PEER_KERNEL}''', 'k')\n") == [("remote", False)]
    assert python_sites(code + f"OTHER = r'''{PEER_KERNEL}'''\n") == [("unproven", False)]
    assert python_sites(code + "cupy.compile(H)\n") == [("unproven", False)]


def test_a_caller_in_another_file_counts(project):
    made = project({"k.py": f"SOURCE = r'''{CUDA}'''\n"})
    assert made.verdicts() == ["local"]
    made.write({"more.cu": PEER_KERNEL})
    assert made.verdicts() == ["unproven"]


@pytest.mark.parametrize(
    ("tile", "verdict"),
    [
        ("tile.ptr_to([0, 0])", "local"),
        ("T.cuda.sm100_2sm_leader_smem_addr(tile.ptr_to([0, 0]))", "remote"),
        ("A.ptr_to([0, 0])", "unproven"),
    ],
)
@pytest.mark.parametrize("source", ["SOURCE", "source_code=SOURCE"])
def test_func_call_is_proved_with_its_python_callers(tile, verdict, source):
    call = "T.cuda.func_call('load', {}, A.ptr_to([0, 0]), bar.ptr_to([0]), " + source + ")\n"
    code = kernel(call.format("tile.ptr_to([1, 0])") + call.format(tile), f"SOURCE = {HELPER!r}")
    result = fix_source(code.replace("OP = ", "# "), language="python")
    assert [(site.verdict, site.fixed) for site in result.sites] == [(verdict, verdict == "local")]
    ast.parse(result.text)


@pytest.mark.parametrize(
    "write",
    [
        lambda code: f'const char* source = R"cuda({code})cuda";\n',
        lambda code: 'const char* source = R"a(' + code.replace("extern", ')a"\n    R"b(extern') + ')b";\n',
    ],
)
def test_a_raw_string_of_cpp(write):
    result = fix_source(write(CUDA))
    assert [(site.line, site.verdict) for site in result.sites] == [(3, "local")]
    assert result.text == write(fix_source(CUDA).text)
    assert [site.verdict for site in fix_source(result.text).sites] == ["unaffected"]
    assert [site.verdict for site in fix_source(write(HELPER + PEER_KERNEL)).sites] == ["remote"]


def test_an_escaped_string_of_cpp():
    result = fix_source(f"const char* source =\n{by_line(CUDA)};\n")
    assert [(site.line, site.verdict) for site in result.sites] == [(4, "local")]
    assert ast.literal_eval("(" + result.text.partition("=")[2].rstrip(";\n") + ")") == fix_source(CUDA).text


def test_pieces_of_generated_code_are_reported(project):
    opcode = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
    files = {
        "stream.cc": f'void emit() {{\n  out << "{opcode} [" << to << "], ...";\n}}\n',
        "statement.cc": f'const char* code = R"(\n{ASM})";\n',
        "kernel.ptx.in": f"// {opcode}\n{opcode} [@TO@], [%rd1], 16, [%r2];\n",
        "lib.rs": f'fn f() {{\n    asm!("{opcode} [{{}}], [{{}}], 16, [{{}}];");\n}}\n',
        "messages.cc": f'// {opcode}\nvoid f() {{ printf("{opcode}\\n"); s = "{opcode} is slow"; }}\n',
        "format.cc": f'void emit() {{\n  printf("%s [%s], ...", "{opcode}", to);\n}}\n',
    }
    found = {site["path"]: (site["line"], site["verdict"]) for site in project(files).check()["sites"]}
    assert found == dict.fromkeys(
        ["stream.cc", "format.cc", "statement.cc", "kernel.ptx.in", "lib.rs"], (2, "unproven")
    )


@pytest.mark.parametrize("macro", ["PTX(...) asm volatile(__VA_ARGS__)", "PTX asm volatile"])
def test_real_asm_is_reported_once(project, macro):
    wrapped = f"#define {macro}\n" + CUDA.replace("asm volatile", "PTX")
    assert project({"k.cu": wrapped + 'auto note = R"(raw)";\n'}).verdicts() == ["local"]
    assert project({"k.cu": '#include "load.def"\n' + KERNEL, "load.def": HELPER}, name="other").verdicts() == ["local"]


# A kernel that copies to a distance that the host passes, so that only a cluster construct can show the peer.
MEET = '__device__ void meet() { asm volatile("BARRIER;"); }\n'
FAR = KERNEL.replace("source)", "source, int distance)", 1).replace("tile + 64", "tile + distance")


def far(before="", inside="", head=""):
    return (
        before
        + HELPER
        + head
        + FAR.replace("  load(", f"  {inside}\n  load(").replace('extern "C" ', "" if head else 'extern "C" ')
    )


def raw(code):
    return f"r'''{code}'''"


def stepping(inside, before=""):
    return raw(far(before, inside))


def filled(source, field):
    return f"def build(text):\n    return {source}.replace({field!r}, text)"


DEFAULT = "#ifndef STEP\n#define STEP()\n#endif\n"
OPEN = far(DEFAULT, "STEP();")
QUOTES = '#define QUOTED(x) #x\n#define RUN(x) asm volatile(QUOTED(x) ";")\n'
PREFIX = MEET + "#define STEP meet\n"
OTHER = MEET + FAR.replace(" k(", " other(").replace("  load", "  meet(); load")
STATEMENT = repr('asm("BARRIER;");')
OPTION = repr('-DSTEP()=asm("BARRIER;")')
TEMPLATE = far(MEET, "F();", "template <void F()> ")
HIDDEN = {
    "an option": f"RawKernel({raw(MEET + OPEN)}, 'k', options=('-DSTEP=meet',))",
    "a computed option": f"RawKernel({raw(MEET + OPEN)}, 'k', options=flags(STEP='meet'))",
    "an option that is code": f"RawKernel({raw(OPEN)}, 'k', options=({OPTION},))",
    "a computed option that a macro quotes": f"RawKernel({stepping('RUN(STEP);', QUOTES)}, options=[f'-D{{each}}'])",
    "a macro that only an option defines": f"RawKernel({stepping('STEP;', MEET)}, 'k', options=flags(STEP='meet()'))",
    "a template's argument": f"RawModule({raw(TEMPLATE)}, name_expressions=['k<meet>'])",
    "a prefix": f"RawKernel({raw(MEET)} + {stepping('meet();')}, 'k')",
    "an unknown prefix": f"def build(prefix):\n    return RawKernel(prefix + {raw(OPEN)}, 'k')",
    "a list": f"parts = [{raw(PREFIX)}]\nparts.append({raw(OPEN)})\nRawKernel(''.join(parts), 'k')",
    "a sum in steps": f"s = {raw(far())}\ns += {raw(OTHER)}\nRawModule(s)",
    "a branch": f"step = {STATEMENT} if pair else ''\nRawKernel({stepping('/**/')}.replace('/**/', step), 'k')",
    "an unknown replacement": f"RawKernel({stepping('/**/')}.replace('/**/', outside.step), 'k')",
    "a regular expression": f"RawKernel(re.sub('//', {STATEMENT}, {stepping('//')}), 'k')",
    "a function": f"def paired(s):\n    return s.replace('//', {STATEMENT})\nRawKernel(paired({stepping('//')}), 'k')",
    "a template": f"RawKernel(string.Template({stepping('$step')}).substitute(step={STATEMENT}), 'k')",
    "a field that is a statement": filled(stepping("// step"), "// step"),
    "a field that is a value": filled(stepping("int n = (N);"), "(N)"),
    "a field that is a type": filled(stepping("Gate gate;"), "Gate"),
    "a field that is an attribute": filled(raw(far().replace("void k", "void size k")), "size"),
    "a field that is a function": filled(stepping("step();"), "step"),
    "a field that is an opcode": filled(stepping("meet();", MEET.replace("BARRIER", "op")), "op;"),
    "a header": {"k.py": "S = " + stepping("meet();", "#include <meet.cuh>\n"), "meet.cuh": MEET},
    "a module that is linked": {"k.py": "S = " + stepping("meet();", "__device__ void meet();"), "meet.cu": MEET},
    "a second source": f"load_inline('m', '', cuda_sources=[{raw(PREFIX)}, {raw(OPEN)}])",
    "another module's prefix": {"k.py": f"S = {raw(OPEN)}", "app.py": f"import k\nRawKernel({raw(PREFIX)} + k.S)"},
    "another module's option": {"k.py": f"S = {raw(OPEN)}", "app.py": f"from k import S\nRawKernel(S, {OPTION})"},
    "a prefix in C++": {"k.cc": f'std::string prefix = R"({PREFIX})";\nauto source = prefix + R"({OPEN})";\n'},
    "a replacement in C++": {"k.cc": f'auto s = replaced(R"({far(inside="//")})", "//", R"(asm("BARRIER;");)");'},
    "an escape in C++": {"k.cc": f'auto s = replaced(R"({far(inside="//")})", "//", "asm(\\"\\tBARRIER;\\");");'},
    "a second kernel in C++": {"k.cc": f'auto a = R"({far()})";\nauto b = R"({OTHER})";\n'},
    "a template's include": {"k.cu.jinja": far(inside='{% include "meet.jinja" %}')},
    "a template's call": {"k.cu.jinja": far(inside="{{ gates.meet('pair', {'n': 2}) }}")},
    "a configured file": {"k.cu.in": far("#cmakedefine STEP @STEP@\n", "STEP;")},
    "an outside function's result": f"RawKernel(outside.patch({raw(far('', '/**/'))}, {STATEMENT}))",
    "a template object": f"RawKernel(jinja2.Template({raw(far('', '/**/'))}).render().replace('/**/', {STATEMENT}))",
    "a lower-case macro": f"RawKernel({stepping('step();', 'void step() {}' + MEET)}, options=flags(step='meet'))",
    "a forced header": {
        "k.py": f"RawKernel({stepping('__syncthreads();')}, 'k', options=('-include', 'p.cuh'))",
        "p.cuh": '#define __syncthreads() asm("BARRIER;")\n',
    },
    "a header behind another": {
        "k.py": f"RawKernel({stepping('Gate gate;', '#include <all.cuh>' + chr(10))}, 'k')",
        "all.cuh": '#include "parts/pair.cuh"\n',
        "parts/pair.cuh": 'struct Gate { __device__ Gate() { asm("BARRIER;"); } };\n',
    },
    "a header in another module's options": {
        "k.py": f"import flags\nRawKernel({stepping('step(0);', 'template <class T> void step(T) {}')}, flags.ALL)",
        "flags.py": "ALL = ('--pre-' + 'include=pair.cuh',)",
        "pair.cuh": '__device__ void step(int) { asm("BARRIER;"); }\n',
    },
    "an intrinsic in pieces": f"RawKernel({raw(far('', '/**/'))}.replace('/**/', '__' + '_'.join(PARTS) + '();'))",
    "a text that is printed": f"S = {raw(far('', '/**/'))}\nprint(S.replace('/**/', '__' + '_'.join(PARTS) + '();'))",
    "a helper by its address": f"compile({raw(far())}, {raw(OTHER.replace('load(', 'auto f = load; f('))})",
    "a statement from a third file": {
        "k.py": f"import c\nRawKernel(outside.patch({raw(far('', '/**/'))}, c.MEET))",
        "c.py": f"MEET = {STATEMENT}",
    },
}


def edited(project, files):
    files = {"k.py": files} if isinstance(files, str) else files
    made = project({path: text.replace("BARRIER", "barrier.cluster.arrive") for path, text in files.items()}, git=False)
    before = made.snapshot()
    assert made.verdicts("--compile", "none")
    made.run("apply", "--no-verify")
    return made.snapshot() != before


def test_a_distance_from_the_host_is_harmless_in_a_solo_kernel(project):
    assert edited(project, f"RawKernel({raw(far())}, 'k')")


@pytest.mark.parametrize("way", HIDDEN)
def test_a_barrier_that_the_host_brings_in(project, way):
    assert not edited(project, HIDDEN[way])


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("k.py", 'def f(n): return "cp.async.bulk.tensor.{}d.shared::cluster.global.tile".format(n)'),
        ("k.py", 'OP = "cp.async.bulk.tensor.{rank}d.shared::cluster.global.tile"'),
        ("k.py", 'OP = "cp.async.bulk.tensor.%dd.shared::cluster.global.tile"'),
        ("k.py", 'def f(space): return f"cp.async.bulk.{space}.global.mbarrier::complete_tx::bytes"'),
        ("k.py", 'def f(n): return f"cde::cp_async_bulk_tensor_{n}d_global_to_shared(&tile, map, x, bar);"'),
        ("k.py", 'NAME = "cde::cp_async_bulk_tensor_{}d_global_to_shared"'),
        ("k.py", 'CALL = "ptx::cp_async_bulk(ptx::space_{space}, ptx::space_global, a, b, 16, c);"'),
        ("k.cc", 'auto op = fmt::format("cp.async.bulk.tensor.{}d.shared::cluster.global.tile", n);'),
        ("k.cc", 'void f() { snprintf(op, 99, "cp.async.bulk.tensor.%dd.shared::cluster.global.tile", n); }'),
        ("k.cc", 'void f() { out << "cp.async.bulk.tensor." << n << "d.shared::cluster.global.tile"; }'),
        ("k.cc", 'auto call = fmt::format("cp_async_bulk_tensor_{}d_global_to_shared(a, b)", n);'),
        ("k.py", 'def f(n): return "cp.async.bulk.tensor." + str(n) + "d.shared::cluster.global.tile"'),
        ("lib.rs", 'let op = format!("cp.async.bulk.tensor.{rank}d.shared::cluster.global.tile");'),
        ("k.jl", 'op = "cp.async.bulk.tensor.$(rank)d.shared::cluster.global.tile"'),
        ("k.mojo", 'alias op = "cp.async.bulk.tensor." + String(rank) + "d.shared::cluster.global.tile"'),
        ("k.ptx.j2", "cp.async.bulk.tensor.{{ rank }}d.shared::cluster.global.tile [a], [b], [c];"),
        ("k.cu.in", "void f() { cde::cp_async_bulk_tensor_@RANK@d_global_to_shared(a, b, c, d); }"),
    ],
)
def test_a_format_field_hides_no_copy(project, name, line):
    assert project({name: line + "\n"}, git=False).verdicts("--compile", "none") == ["unproven"]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("k.py", 'print("COPY", file=kernel)'),
        ("k.py", 'emit(message="COPY")'),
        ("k.py", 'assert build("OPCODE")'),
        ("k.py", 'emit("/* https://example.com */ COPY")'),
        ("k.py", 'OP = "cp.async.bulk\\\n.shared::cluster.global"'),
        ("k.py", 'OP = "cp.async.bu" "lk.shared::cluster.global"'),
        ("k.py", "bulk = T.ptx.cp.async_.bulk  # a stem\nbulk.shared__cluster.global_(1)"),
        ("k.py", "from nvvm import cp_async_bulk_shared_cluster_global"),
        ("k.cc", 'void f() { printf("COPY"); }'),
        ("k.cc", 'void f() { NVRTC_CHECK(add("OPCODE")); }'),
        ("k.cc", 'void f() { logits << "OPCODE"; }'),
        ("k.cc", 'void f() { sprintf(line, "%s COPY", predicate); }'),
        ("k.cc", 'auto code = "mov.u32 a, tile; \\\nCOPY";'),
        ("lib.rs", 'let code = "// load\\nCOPY";'),
        ("k.ml", "let code = {|COPY|}"),
    ],
)
def test_a_generator_hides_no_copy(project, name, line):
    code = line.replace("COPY", "OPCODE [a], [b], 16, [c];").replace("OPCODE", "cp.async.bulk.shared::cluster.global")
    report = project({name: code + "\n"}, git=False).check("--compile", "none")
    assert [site["verdict"] for site in report["sites"]] == ["unproven"] or report["skipped"]


@pytest.mark.parametrize(("name", "write"), [("k.py", "S = r'''{}'''"), ("k.cc", 'auto s = R"({})";')])
def test_memcpy_async_in_a_string_is_reported(project, name, write):
    code = """#include <cuda/barrier>
__global__ void k(const int4* source) {
  __shared__ int4 tile[16];
  __shared__ cuda::barrier<cuda::thread_scope_block> bar;
  cuda::memcpy_async(tile, source, cuda::aligned_size_t<16>(256), bar);
}
"""
    (site,) = project({name: write.format(code)}).check("--compile", "none")["sites"]
    assert (site["line"], site["verdict"]) == (5, "unproven")


@pytest.mark.parametrize(
    "call",
    [
        "T.cuda.func_call(A.name, tile.ptr_to([0, 0]), A, bar.ptr_to([0]), SOURCE)",
        "T.cuda.func_call('load', *A, SOURCE)",
    ],
)
def test_a_call_into_a_string_that_cannot_be_followed(call):
    assert python_sites(kernel(call, f"SOURCE = {HELPER!r}").replace("OP = ", "# ")) == [("unproven", False)]


def test_a_statement_that_also_becomes_a_multicast_is_not_edited():
    before, after = CUDA.split("::bytes")
    code = f"tail = '::bytes.multicast::cluster' if pair else '::bytes'\nS = {before!r} + tail + {after!r}\n"
    assert fix_source(code, language="python", guard="none").text == code


def test_a_raw_string_of_one_line_cannot_hold_a_guard():
    code = "S = r'" + " ".join(CUDA.split()) + "'\n"
    assert python_sites(code) == [("local", False)]
    assert python_sites(code, guard="none") == [("local", True)]
