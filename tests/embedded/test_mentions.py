"""Where text is code, and so gets a verdict, and where it only mentions a copy."""

import json

import pytest

OPCODE = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
COPY = f"{OPCODE} [%0], [%1], 16, [%2];"
ASM = f'asm volatile("{COPY}" :: "r"(to), "l"(source), "r"(bar));'
CUT = ASM.replace("bulk", 'bu" "lk').replace("complete", 'comp" "lete')
ATOM = "#include <cute/tensor.hpp>\nusing Load = Copy_Atom<SM90_BULK_COPY_AUTO, float>;\n"
MEMCPY = "cuda::memcpy_async(tile, source, size, bar)"


def documented(text, head="def load():"):
    return f"{head}\n    '''\n    {text}\n    '''\n"


def in_bytes(text, form="0x%02x", between=","):
    return f"unsigned char ptx[] = {{{between.join(form % each for each in text.encode())}}};\n"


def notebook(kind, *lines):
    cell = {"cell_type": kind, "metadata": {}, "source": [f"{line}\n" for line in lines]}
    return json.dumps({"cells": [cell], "nbformat": 4}, indent=1)


CODE = {
    "a docstring": {"k.py": documented(COPY) + "build(load.__doc__)\n"},
    "a docstring with no operands": {"k.py": documented(OPCODE) + "T.ptx[load.__doc__.strip()](1)\n"},
    "a class's docstring": {"k.py": documented(ASM, "class Load:") + "build(inspect.getdoc(Load))\n"},
    "a module's docstring": {"k.py": f"'''{ASM}'''\nRawKernel(__doc__, 'k')\n"},
    "a docstring that another file reads": {"k.py": documented(COPY), "app.py": "import k\nbuild(k.load.__doc__)\n"},
    "a docstring that a decorator reads": {"k.py": "@outside.cuda\n" + documented(ASM)},
    "a docstring that is a program": {"k.py": documented(f"__global__ void k() {{ {ASM} }}") + "build(load)\n"},
    "memcpy_async in a docstring": {"k.py": documented(MEMCPY) + "build(load.__doc__)\n"},
    "memcpy_async in Python": {"k.py": f"emit('{MEMCPY}')\n"},
    "memcpy_async with fields": {"k.py": "def f(a):\n    return f'cuda::memcpy_async({a});'\n"},
    "the start of memcpy_async": {"k.py": "def f(a):\n    return 'if (p) cuda::memcpy_async(' + a + ')'\n"},
    "the name of memcpy_async": {"k.py": "call('cuda::device::memcpy_async_tx', a)\n"},
    "an unqualified memcpy_async": {"k.py": "emit('memcpy_async(tile, source, sizeof(tile), barrier)')\n"},
    "memcpy_async in C++": {"k.cc": 'void f() { out << "cuda::memcpy_async(" << operands << ")"; }\n'},
    "memcpy_async in Rust": {"k.rs": f'let call = "{MEMCPY}";\n'},
    "a CuTe atom in Python": {"k.py": f"SOURCE = '''{ATOM}'''\n"},
    "a CuTe atom in a string of C++": {"k.cc": f'auto source = R"({ATOM})";\n'},
    "a CuTe atom in a template": {"k.cu.j2": ATOM},
    "a transform in Python": {"k.py": "SOURCE = '#include <thrust/transform.h>\\n thrust::transform(a, b, c, f);'\n"},
    "an opcode that is cut inside its words": {"k.cu": f"__global__ void k(int to, long source, int bar) {{ {CUT} }}"},
    "a value in YAML": {"k.yaml": f"load: {OPCODE}\nsize: 16\n"},
    "a quoted value in YAML": {"k.yml": f"load: '{OPCODE}'\nsize: 16\n"},
    "an item in YAML": {"k.yaml": f"loads:\n  - {OPCODE}  # 1d\n  - ld.global\n"},
    "a list in YAML": {"k.yaml": f"loads: [ld.global, {OPCODE}, st.global]\n"},
    "a block in YAML": {"k.yaml": f"load: |\n  {OPCODE}\n  fence\n"},
    "TOML": {"k.toml": f'load = "{OPCODE}"\n'},
    "JSON": {"k.json": json.dumps({"load": OPCODE})},
    "a notebook": {"k.ipynb": notebook("code", f'T.ptx["{OPCODE}"](a, b, 16, c)')},
    "attributes in a notebook": {"k.ipynb": notebook("code", "T.ptx.cp.async_.bulk.shared__cluster.global_(a)")},
}
PROSE = {
    "a docstring": {"k.py": documented(COPY), "app.py": "import k\nk.load()\n"},
    "a decorated function's docstring": {"k.py": "@dsl_user_op\n" + documented(COPY)},
    "a command's description": {"k.py": f"'''\n{COPY}\n'''\nArgumentParser(description=__doc__)\n"},
    "a sentence on memcpy_async": {"k.py": f"NOTE = 'it uses {MEMCPY} to load'\n"},
    "memcpy_async with a pipeline": {"k.py": "emit('cuda::memcpy_async(tile, source, size, pipe)')\n"},
    "another memcpy_async": {"k.py": "emit('cg::memcpy_async(block, tile, bar, size)')\n"},
    "the host's memcpy_async": {"k.rs": "memcpy_async(to, source, size, stream);\n"},
    "a CuTe atom in a comment": {"k.py": f"SOURCE = '''{ATOM.replace('using', '// using')}'''\n"},
    "Fortran's store": {"k.cuf": "call tma_bulk_store(tile, a, n)\n"},
    "Fortran's comment": {"k.cuf": "  ! call tma_bulk_load(bar, a, tile, n)\n"},
    "a link to the manual": {"k.cu": "// see index.html#instructions-cp-async-bulk-tensor\n"},
    "the bytes of a fixed copy": {"k.c": in_bytes(COPY.replace("cluster", "cta"))},
    "comments in YAML": {"k.yaml": f"# {OPCODE}\nsize: 16  # load: {OPCODE}\n"},
    "a sentence in YAML": {"k.yaml": f"name: Check that {OPCODE} is gone\nnote: {OPCODE} is slow\n"},
    "a notebook's text": {"k.ipynb": notebook("markdown", "```", COPY, "```")},
    "a comment in a notebook": {"k.ipynb": notebook("code", f"# {OPCODE}")},
}


@pytest.mark.parametrize("way", CODE)
def test_code_gets_a_verdict(project, way):
    (site,) = project(CODE[way], git=False).check("--compile", "none")["sites"]
    assert (site["verdict"], site["fixable"]) == ("unproven", False)


@pytest.mark.parametrize("way", PROSE)
def test_prose_gets_none(project, way):
    report = project(PROSE[way], git=False).check("--compile", "none")
    assert (report["sites"], report["skipped"]) == ([], [])


@pytest.mark.parametrize(
    ("name", "form", "is_named"),
    [
        ("k.ll", "global.to.shared.cluster", True),
        ("k.ll", "tensor.g2s.tile.2d", True),
        ("k.mlir", "shared.cluster.global", True),
        ("k.ll", "tensor.g2s.cta.tile.2d", False),
        ("k.mlir", "global.shared.cta", False),
    ],
)
def test_a_compilers_intrinsic_for_the_cluster_form_is_named(project, name, form, is_named):
    report = project({name: f"call @llvm.nvvm.cp.async.bulk.{form}(%to, %bar, %from)\n"}, git=False).check()
    assert [each["path"] for each in report["skipped"]] == [name] * is_named


OPAQUE = {
    "Fortran": ("k.cuf", "CALL TMA_BULK_LOAD(bar, a, tile, n)\n"),
    "MLIR's nvgpu": ("k.mlir", "nvgpu.tma.async.load %map[%x], %bar[%c0] to %tile\n"),
    "nvgpu from Python": ("k.py", "nvgpu.TmaAsyncLoadOp(tile, bars, tensor_map)\n"),
    "bytes from bin2c": ("k.c", in_bytes(COPY)),
    "bytes on lines of their own": ("k.inc", in_bytes(COPY, "0x%02X", ",\n  ")),
    "escapes": ("k.h", in_bytes(COPY, "\\x%02x", "")),
    "characters": ("k.h", in_bytes(COPY, "'%c'")),
    "a list with a field": ("k.py", """'.'.join(['cp', 'async', 'bulk', f'shared::{space}', 'global'])\n"""),
    "dashes in Python": ("k.py", f"run(dotted('{COPY.replace('.', '-').replace(':', '-')}'))\n"),
    "dashes in C++": ("k.cc", f'auto text = dotted("{COPY.replace(".", "-")}");\n'),
    "one blank in Python": ("k.py", f"run('{OPCODE.replace('.global', ' global')}'.replace(' ', '.'))\n"),
    "a page's script": ("k.html", f'<script>build(`asm("{COPY}");`)</script>'),
    "blanks in a script": ("k.sh", f"echo '{OPCODE.replace('.', ' ')}' | tr ' ' .\n"),
}


@pytest.mark.parametrize("way", OPAQUE)
def test_a_file_is_named_if_its_copy_leaves_no_opcode(project, way):
    name, text = OPAQUE[way]
    assert [each["path"] for each in project({name: text}, git=False).check()["skipped"]] == [name]


@pytest.mark.parametrize(("command", "is_named"), [("nvcc -c -", True), ("wc", False)])
def test_a_page_with_a_copy_is_named_if_a_build_compiles_it(project, command, is_named):
    page = 'asm("cp.async.bulk.shared::cluster.global [%0], [%1], 16, [%2];");'
    report = project({"guide.md": page, "build.sh": f"cat guide.md | {command}"}, git=False).check()
    assert [each["path"] for each in report["skipped"]] == ["guide.md"] * is_named
