"""CUDA in Python strings, C++ strings and templates."""

import ast

import pytest

from ptxfix import fix_source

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


def test_a_field_that_counts_arguments_is_not_repeated():
    code = "SOURCE = r'''" + doubled(CUDA, "{}").replace("64", "{}") + "'''.format(16, 32)\n"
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
def test_func_call_is_proved_with_its_python_callers(kernel, tile, verdict, source):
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
        "messages.cc": f'// {opcode}\nvoid f() {{ printf("{opcode}"); s = "{opcode} is slow"; }}\n',
    }
    found = {site["path"]: (site["line"], site["verdict"]) for site in project(files).check()["sites"]}
    assert found == dict.fromkeys(["stream.cc", "statement.cc", "kernel.ptx.in", "lib.rs"], (2, "unproven"))


def test_real_asm_is_reported_once(project):
    wrapped = "#define PTX(...) asm volatile(__VA_ARGS__)\n" + CUDA.replace("asm volatile", "PTX")
    assert project({"k.cu": wrapped + 'auto note = R"(raw)";\n'}).verdicts() == ["local"]
    assert project({"k.cu": '#include "load.def"\n' + KERNEL, "load.def": HELPER}, name="other").verdicts() == ["local"]
