"""A copy that no front end puts together still gets its file named."""

import pytest

from tests.embedded.test_joined_text import plan_of
from tests.statements import OPERANDS, kernel

SPACE, END = "shared::clus" + "ter", "mbarrier::complete_tx::bytes"
OPCODE = f"cp.async.bulk.{SPACE}.global.{END}"
WORDS = ("cp", "async", "bulk", SPACE, "global", END)
PIECES = {
    "ops.cmake": f"set(op {OPCODE})",
    "Makefile": f"OP ?= {OPCODE}",
    "ops.csv": f"load,{OPCODE},16",
    "gen.mjs": f"const op = `{OPCODE}`;",
    "gen.cc": "void emit() { out " + "".join(f' << "{each}" << dot' for each in WORDS) + "; }",
    "gen.py": "WORDS = [\n" + "".join(f'    "{each}",\n' for each in WORDS) + "]\n",
}
OTHERS = {
    "store.cc": f'auto a = "cp.async.bulk.commit_group", b = "st.async.{SPACE}.{END}.b32";',
    "note.cc": f"// {OPCODE}\nint bulk;",
    "note.sh": f"# {OPCODE}\necho '{OPCODE} is slow'",
}


@pytest.mark.parametrize("name", PIECES)
def test_a_file_with_the_pieces_of_a_copy_is_named(name):
    assert [each.path for each in plan_of({name: PIECES[name]}).skipped] == [name]


@pytest.mark.parametrize("name", OTHERS)
def test_other_instructions_and_prose_are_no_pieces(name):
    plan = plan_of({name: OTHERS[name]})
    assert (plan.sites, plan.skipped) == ((), ())


def test_the_default_of_a_dataclass_is_not_its_only_value():
    text = f"cp.async.bulk.shared::{{self.scope}}.global.{END}"
    code = f'class Op:\n    scope: str = "cta"\n    def text(self):\n        emit(f"{text}")\n'
    assert [each.verdict for each in plan_of({"k.py": code}).sites] == ["unproven"]


def test_both_state_spaces_may_be_operands():
    statement = f'asm("cp.async.bulk.%3.%4.{END}{OPERANDS[:-1]}, "C"(kTo), "C"(kFrom));'
    assert [each.verdict for each in plan_of({"k.cu": kernel(statement)}).sites] == ["unproven"]
