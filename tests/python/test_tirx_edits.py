"""Which bytes change, for each way of writing an opcode."""

import pytest

from ptxfix import fix_source
from tests.python.tirx import kernel

LOCAL = "(tile.ptr_to([0, 0]), A.ptr_to([0, 0]), T.uint32(1024), bar.ptr_to([0]))"
REMOTE = "(tile.ptr_to([0, 0]), A, T.uint32(1024), T.cuda.sm100_2sm_leader_smem_addr(bar.ptr_to([0])))"
TAIL = "global.mbarrier::complete_tx::bytes"


def fixed(code):
    return fix_source(code, language="python", guard="none")


def second(module):
    """Its kernel alone, under another name."""
    return module[module.index("\n\n@T.") :].replace("def main", "def other")


def without_op(code):
    return "".join(line for line in code.splitlines(keepends=True) if not line.startswith("OP = "))


@pytest.mark.parametrize(
    ("above", "callee"),
    [
        ("", "T.ptx.cp.async_.bulk.shared__cluster.global_.mbarrier__complete_tx__bytes"),
        ("", f"T.ptx['cp.async.bulk.shared::cluster.{TAIL}']"),
        (f'X = (\n    "cp.async.bulk."  # é\n    "shared::cluster."\n    r"{TAIL}"\n)', "T.ptx[X]"),
        (f'X = "cp.async" + ".bulk.shared::cluster" + ".{TAIL}"', "T.ptx[X]"),
        (f'BASE = "cp.async"\nX = f"{{BASE}}.bulk.shared::cluster.{TAIL}"', "T.ptx[X]"),
        (f'X = ".".join(["cp", "async", "bulk", "shared::cluster", "{TAIL}"])', "T.ptx[X]"),
        (f'TAIL = "{TAIL}"\nX = f"cp.async.bulk.shared::cluster.{{TAIL}}"', "T.ptx[X]"),
        (f'X = "cp.async.bulk.shared::cluster.{{}}".format("{TAIL}")', "T.ptx[X]"),
        (f'X = "cp.async.bulk.shared::cluster.%s" % "{TAIL}"', "T.ptx[X]"),
        (f'X = {{"load": "cp.async.bulk.shared::cluster.{TAIL}"}}', "T.ptx[X['load']]"),
        (f'X = {{"load": "cp.async.bulk.shared::cluster.{TAIL}"}}', "T.ptx[X.get('load')]"),
        (f'X = "cp.async.bulk.shared::cluster.{TAIL}"\nif X is not None:\n    pass', "T.ptx[f'{X}']"),
        (f'ptx = T.ptx\ncopy = ptx["cp.async.bulk.shared::cluster.{TAIL}"]', "copy"),
        ("copy = T.ptx.cp.async_.bulk.shared__cluster.global_", "copy.mbarrier__complete_tx__bytes"),
        ("import tvm_tirx.script.tirx as Tx", f"Tx.ptx['cp.async.bulk.shared::cluster.{TAIL}']"),
        ("from tvm.script.tirx import ptx as P", f"P['cp.async.bulk.shared::cluster.{TAIL}']"),
        ("", f"tvm.script.tirx.ptx['cp.async.bulk.shared::cluster.{TAIL}']"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_token_changes(above, callee, newline):
    code = without_op(kernel(callee + LOCAL, above)).replace("\n", newline)
    result = fixed(code)
    assert [(site.verdict, site.fixed) for site in result.sites] == [("local", True)]
    assert result.text == code.replace("cluster", "cta")
    assert fixed(result.text).sites == ()


def test_a_guard_cannot_stand_in_python(project):
    made = project({"k.py": kernel("T.ptx[OP]" + LOCAL)})
    (site,) = made.check()["sites"]
    assert (site["line"], site["column"], site["verdict"], site["fixable"]) == (4, 7, "local", False)
    report = " ".join(made.run("check").stdout.split())
    assert "--guard none" in report
    assert "ptxfix.tvm.install()" in report


@pytest.mark.parametrize(
    ("above", "callee"),
    [
        (f'class O:\n def __init__(s):\n  s.x = "cp.async.bulk.shared::cluster.{TAIL}"', "T.ptx[O().x]"),
        (f'class Ops:\n    X = "cp.async.bulk.shared::cluster.{TAIL}"', "T.ptx[Ops.X]"),
    ],
)
def test_an_opcode_in_a_field_is_not_followed(above, callee):
    result = fixed(without_op(kernel(callee + LOCAL, above)))
    assert [(site.verdict, site.fixed) for site in result.sites] == [("unproven", False)]


def test_a_constant_of_a_solo_and_a_cluster_kernel():
    code = kernel("T.ptx[OP]" + LOCAL) + second(kernel("T.ptx[OP]" + REMOTE))
    result = fixed(code)
    assert [site.verdict for site in result.sites] == ["local", "remote"]
    assert result.text == code.replace("OP]" + LOCAL, 'OP.replace("shared::cluster", "shared::cta")]' + LOCAL)
    again = fixed(result.text)
    assert (again.text, [site.verdict for site in again.sites]) == (result.text, ["remote"])


def test_an_alias_of_a_solo_and_a_cluster_kernel_stays():
    code = kernel("copy" + LOCAL, "copy = T.ptx[OP]") + second(kernel("copy" + REMOTE))
    assert [(site.verdict, site.fixed) for site in fixed(code).sites] == [("local", False), ("remote", False)]


@pytest.mark.parametrize(
    "other_use",
    [
        f"T.ptx[OP + '.multicast::cluster']{LOCAL[:-1]}, 3)",
        "tvm.register(OP)",
        "B[0, 0] = OP.count('cluster')",
        "B[0, 0] = OP == A.name",
    ],
)
def test_a_constant_with_another_use_stays(other_use):
    code = kernel(f"T.ptx[OP]{LOCAL}") + second(kernel(other_use))
    respelled = 'T.ptx[OP.replace("shared::cluster", "shared::cta")]('
    assert fixed(code).text == code.replace("T.ptx[OP](", respelled)


def test_a_state_space_that_other_instructions_share_stays():
    above = f'SPACE = "shared::cluster"\nX = f"cp.async.bulk.{{SPACE}}.{TAIL}"'
    code = without_op(kernel(f"T.ptx[X]{LOCAL}\nT.ptx[f'mbarrier.arrive.{{SPACE}}.b64'](A)", above))
    assert fixed(code).text == code.replace("T.ptx[X]", 'T.ptx[X.replace("shared::cluster", "shared::cta")]')


@pytest.mark.parametrize(
    ("opcode", "verdict"),
    [
        ("OP + '.multicast::cluster'", "cluster"),
        ("OP + '.cta_group::2'", "cluster"),
        ("OP + tvm.suffix()", "unproven"),
        ("OP + ('.cta_group::2' if tvm.flag() else '')", "unproven"),
        ("OP.replace('shared::cluster', tvm.space())", "unproven"),
    ],
)
def test_opcodes_that_no_edit_may_touch(opcode, verdict):
    code = kernel(f"T.ptx[{opcode}]{LOCAL}")
    result = fix_source(code, language="python", guard="none", unproven="assume")
    assert (result.sites[0].verdict, result.text) == (verdict, code)


def test_mentions_are_no_sites():
    opcode = f"cp.async.bulk.shared::cluster.{TAIL}"
    code = f'''"""{opcode}"""
import logging
# {opcode}
NOTE = "{opcode} is slow on sm_120"
def f(x):
    """{opcode} [dst], [src], size, [bar];"""
    print("{opcode}")
    logging.getLogger().warning("{opcode}")
    assert x, "{opcode}"
    raise ValueError("{opcode}")
'''
    result = fixed(code)
    assert (result.sites, result.skipped) == ((), ())


def test_no_file_passes_in_silence(project):
    opcode = f"cp.async.bulk.shared::cluster.{TAIL}"
    files = {
        "unused.py": f'OP = "{opcode}"\n',
        "foreign.py": "from other import T\nT.ptx.cp.async_.bulk.shared__cluster.global_(1)\n",
        "broken.py": f'OP = "{opcode}"\ndef\n',
        "wrapper.py": "import nvvm\nnvvm.cp_async_bulk_shared_cluster_global(1)\n",
        "compares.py": f'def f(op):\n    return op == "{opcode}"\n',
        "latin.py": f'# coding: latin-1\nNAME, OP = "é", "{opcode}"\n'.encode("latin-1"),
    }
    report = project(files).check()
    assert {site["path"]: site["verdict"] for site in report["sites"]} == dict.fromkeys(
        ["foreign.py", "latin.py", "unused.py"], "unproven"
    )
    assert [each["path"] for each in report["skipped"]] == ["broken.py", "compares.py", "wrapper.py"]


def test_a_peer_in_a_cta_copy_is_an_error(project):
    body = "d: T.uint32\nT.ptx.mapa.shared__cluster.u32(d, tile.ptr_to([0, 0]), 1)\nT.ptx[OP](d, A, 16, d)"
    made = project({"k.py": kernel(body).replace("shared::cluster.global", "shared::cta.global")})
    assert made.verdicts() == ["remote"]
    assert made.run("check").exit_code == 1


@pytest.mark.parametrize(
    "line",
    [
        f"assert T.ptx['cp.async.bulk.shared::cluster.{TAIL}']{LOCAL} is None",
        f"A.ptx.cp.async_.bulk.shared__cluster.global_{LOCAL}",
        f"A.instructions().cp.async_.bulk.shared__cluster.global_{LOCAL}",
        f"T.ptx.cp.async_.bulk['shared::cluster.{TAIL}']{LOCAL}",
        f"getattr(T.ptx.cp.async_.bulk, A.space).global_{LOCAL}",
        f"getattr(T.ptx.cp.async_, 'bulk').shared__cluster.global_{LOCAL}",
        f"T.ptx['cp.async.bulk.tensor.2d'.upper().lower() + '.shared::cluster.global']{LOCAL}",
        f"T.ptx['.'.join(each for each in ('cp.async.bulk', 'shared::cluster', 'global'))]{LOCAL}",
    ],
)
def test_no_spelling_passes_in_silence(line):
    result = fix_source(without_op(kernel(line)), language="python")
    assert result.sites or result.skipped
