"""Text that a build fills in. It may join a construct from any pieces, so no search of its scripts would find that."""

import pytest

from tests.kernels import whole
from tests.proof.test_build_steps import site_in

PASTE = "#define JOIN_(a, b) a##b\n#define JOIN(a, b) JOIN_(a, b)\n"


def kernel(top="", statement="", offset="16"):
    text = whole().replace("const void* src) {", "const void* src, int distance) {")
    return top + text.replace("load_tile(tile,", f"{statement} load_tile(tile + {offset},")


def default(macro, value):
    return f"#ifndef {macro.partition('(')[0]}\n#define {macro} {value}\n#endif\n"


@pytest.mark.parametrize(
    ("top", "statement", "scripts"),
    [
        (default("STEP", "__syncthreads()"), "STEP;", {}),
        (default("STEP()", "__syncthreads()"), "STEP();", {"build.sh": "make HOOK=STEP"}),
        ("", "", {"build.sh": 'sed -i "s/own/$PREFIX own/" k.cu'}),
    ],
)
def test_it_is_harmless_only_where_the_trace_sees_the_whole_address(top, statement, scripts):
    sites = (site_in({"k.cu": kernel(top, statement, each), **scripts}) for each in ("16", "distance"))
    assert [each.verdict for each in sites] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("top", "statement"), [(default("STEPS", "4"), "int n = STEPS;"), (default("CHECK(x)", "(void)(x)"), "CHECK(1);")]
)
def test_a_number_or_a_macro_that_is_only_defined_once_is_no_such_text(top, statement):
    assert site_in({"k.cu": kernel(top, statement, "distance")}).verdict == "local"


def test_a_name_with_a_part_that_a_build_chooses_may_be_a_constructs():
    tops = ("#define SCOPE thread_block\n", default("SCOPE", "thread_block"))
    sites = (site_in({"k.cu": kernel(PASTE + each, "cg::JOIN(this_, SCOPE)();")}) for each in tops)
    assert [each.verdict for each in sites] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("attribute", "verdict"),
    [
        ("__block_" + "size__((32, 1, 1))", "local"),
        ("__block_" + "size__((32, 1, 1), (2, 1, 1))", "unproven"),
        ("__attribute__((cluster_" + "dims(2)))", "unproven"),
    ],
)
def test_a_script_may_declare_a_cluster_size(attribute, verdict):
    assert site_in({"k.cu": kernel(), "build.sh": f"sed -i 's/own/{attribute} own/' k.cu"}).verdict == verdict
