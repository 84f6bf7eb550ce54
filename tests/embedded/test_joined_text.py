"""A string or a template whose copy other text may call, change or spell a part of."""

import json

import pytest

from ptxfix._limits import SETTINGS_BYTES
from tests.corpus import changed, planned
from tests.embedded.test_strings import ASM, CUDA, HELPER, doubled
from tests.python.tirx import kernel

CALL = "T.cuda.func_call('load', tile.ptr_to([0, 0]), A.ptr_to([0, 0]), bar.ptr_to([0]), SOURCE)"
SOLO = kernel(CALL, f"SOURCE = {HELPER!r}").replace("OP = ", "# ")
WORD = "clus" + "ter"  # in pieces, or the proof of `samples/` would take it for a part of a name


def plan_of(files):
    return planned({name: text.encode() for name, text in files.items()})


def verdicts(files):
    return [each.verdict for each in plan_of(files).sites]


@pytest.mark.parametrize("call", ["T.call_extern('load', A, A, A)", "resolve(SETTINGS['loader'])(A, A, A)"])
@pytest.mark.parametrize("file", ["k.py", "pair.py"])
def test_any_kernel_with_a_construct_may_call_a_helper(call, file):
    pair = f"\n@T.function\ndef pair(A):\n    T.cuda.SCOPE_sync()\n    {call}\n"
    start = SOLO * (file == "k.py")
    programs = ({"k.py": SOLO} | {file: start + pair.replace("SCOPE", each)} for each in ("cta", WORD))
    assert list(map(verdicts, programs)) == [["local"], ["unproven"]]


@pytest.mark.parametrize(("name", "text"), [("launch.yaml", f"{WORD}: 2\n"), ("scopes.py", f"{WORD.upper()} = 2\n")])
def test_a_launchs_settings_count_for_a_helper(name, text):
    assert [verdicts({"k.py": SOLO, name: each}) for each in ("", text)] == [["local"], ["unproven"]]


def test_an_opcode_that_is_joined_from_a_list_gets_its_file_named():
    words = ["cp", "async", "bulk", f"shared::{WORD}", "global"]
    assert "other separators" in plan_of({"k.js": f"const op = {json.dumps(words)}.join('.');"}).skipped[0].reason


def test_twin_helpers_are_edited_alike_since_tvm_wants_one_text_for_a_name():
    pair = SOLO.replace("    lane =", "    T.cuda.cluster_sync()\n    lane =")
    assert verdicts({"a.py": SOLO, "b.py": SOLO}) == ["local", "local"]
    assert verdicts({"a.py": SOLO, "b.py": pair}) == ["unproven", "unproven"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("grid=1, block=32", "**OPTIONS"),
        ("    lane =", "    T.MBarrier(T.SMEMPool(), 1).arrive(0, 1)\n    lane ="),
    ],
)
def test_an_option_counts_with_no_keyword(old, new):
    assert verdicts({"k.py": SOLO.replace(old, new)}) == ["unproven"]


@pytest.mark.parametrize(
    "code",
    [
        f"scope = '{WORD}'",
        "HOOK = 'ClusterBarrier::arrive(bar, 1, true)'",
        "full.remote_view(1)",
        f"run({WORD}=2)",
        "CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION",
    ],
)
def test_any_name_for_a_cluster_counts_for_a_template(code):
    programs = ({"k.cu.in": CUDA, "run.py": each} for each in ("# It runs on our cluster, too.", code))
    assert list(map(verdicts, programs)) == [["local"], ["unproven"]]


def test_a_jit_may_join_a_constructs_name_from_pieces():
    name = "k.c" + "u"
    jit = f"RawKernel(open('{name}').re" + "ad().replace('// hook', f'this_SCOPE().sync();'))"
    scopes = ("grid", "{scope}", f"' + '{WORD}' + '")
    programs = ({name: CUDA, "run.py": jit.replace("SCOPE", each)} for each in scopes)
    assert list(map(verdicts, programs)) == [["local"], ["unproven"], ["unproven"]]


@pytest.mark.parametrize(
    "start",
    [
        *(f"cp.async.bulk.shared::{each}" for each in ("{{ scope }}", "${scope}", "$scope", "@SCOPE@", "{scope}")),
        "cp.async.bulk.{% if own %}shared::cta{% else %}shared::cluster{% endif %}",
        "cp.async{% if bulk %}.bulk.shared::cluster{% else %}.cg.shared{% endif %}",
    ],
)
@pytest.mark.parametrize("file", ["k.cu.j2", "k.cu.in"])
def test_a_field_may_give_the_cluster_form(start, file):
    assert verdicts({file: CUDA.replace("cp.async.bulk.shared::cluster", start)}) == ["unproven"]


def test_an_opcode_that_python_works_out_is_named():
    code = 'OP = f"cp.async.{kind}.shared::{scope}.global.mbarrier::complete_tx::bytes"\n'
    assert [each.path for each in plan_of({"k.py": code}).skipped] == ["k.py"]


@pytest.mark.parametrize(
    "files",
    [
        {"k.cu.tmpl": CUDA, "run.py": "from Chee" + "tah.Template import Template"},
        {"k.cu.j2": CUDA, "run.py": "Environment(line_statement_" + "prefix='#')"},
        {"k.py": "Environment(line_comment_" + f"prefix='#')\nSOURCE = {CUDA!r}"},
        {"k.cu.vm": CUDA},
        {"k.yaml.j2": f"code: |\n{CUDA}"},
    ],
)
def test_a_template_in_which_a_directive_means_something_else_is_not_edited(files):
    plan = plan_of(files)
    assert ([each.verdict for each in plan.sites], changed(plan)) == (["unproven"], {})


def test_prose_that_a_jit_compiles_is_named():
    programs = ({"k.md": CUDA, "run.py": f"{each}(open('k.md'))"} for each in ("print", "RawKernel"))
    assert [[each.path for each in plan_of(files).skipped] for files in programs] == [[], ["k.md"]]


def test_prose_outside_the_paths_that_were_asked_for_is_not_named(project):
    made = project({"docs/k.md": CUDA, "run.py": "RawKernel(open('docs/k.md'))", "src/other.cu": ""})
    assert [len(made.check(path)["skipped"]) for path in (".", "src")] == [1, 0]


def test_a_notebooks_keys_may_stand_in_any_order():
    cells = [{"source": ["Loads."], "cell_type": "markdown"}, {"source": [ASM], "cell_type": "code"}]
    assert verdicts({"k.ipynb": json.dumps({"cells": cells})}) == ["unproven"]


def test_a_plot_does_not_make_a_notebook_data(project):
    cells = [{"cell_type": "code", "source": [f"run({WORD}=2)"], "outputs": ["A" * SETTINGS_BYTES]}]
    made = project({"k.cu.in": CUDA, "run.ipynb": json.dumps({"cells": cells, "nbformat": 4})})
    assert made.verdicts("--compile", "none") == ["unproven"]


def test_a_file_that_was_not_read_may_be_joined_to_a_template(project):
    made = project({"k.cu.in": CUDA, "prelude.cuh.gz": b"\x1f\x8b\0"})
    assert made.verdicts("--compile", "none") == ["unproven"]


def test_a_variant_shares_the_verdict_whatever_its_replacement_covers():
    mapped = "to = (size_t)__cluster_map_shared_rank(tile, 1); asm volatile("
    variant = CALL.replace("SOURCE", f"SOURCE.replace('asm volatile(', '{mapped}')")
    plan = plan_of({"k.py": f"{SOLO}\n@T.function\ndef pair(A, tile, bar):\n    {variant}\n"})
    assert (len(plan.sites), changed(plan)) == (1, {})


def test_a_hook_of_tvms_may_change_any_kernel():
    hook = "@tvm.register_global_func('tvm_callback_cuda_postproc')\ndef hook(code):\n    return 'STEP' + code\n"
    steps = ("//", "mapa.u32 %0, %0, 1;", "__cluster_dims__(2)")
    programs = ({"k.py": SOLO, "hook.py": hook.replace("STEP", each)} for each in steps)
    assert list(map(verdicts, programs)) == [["local"], ["unproven"], ["unproven"]]


def test_a_template_with_a_positional_field_in_its_statement_is_not_edited():
    template = doubled(CUDA, "{}")
    plans = (plan_of({"k.cu.in": each}) for each in (template, template.replace('"r"(full)', '"r"(full), "n"({})')))
    assert [bool(changed(each)) for each in plans] == [True, False]


LIBRARY_CALL = "cuda::ptx::cp_async_bulk(BREAKcuda::ptx::space_cluster, cuda::ptx::space_global, to, from, 16, bar);"
END = ".global.mbarrier::complete_tx::bytes [{0}], [{1}], 16, [{2}];"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("k.ipynb", json.dumps({"source": LIBRARY_CALL.replace("BREAK", "\n  ").splitlines(keepends=True)})),
        ("k.rs", f'let code = "{LIBRARY_CALL.replace("BREAK", "").replace("cluster", "cluster_t{}")}";'),
        ("k.rs", f'asm!(concat!("cp.async.bulk.shared::cluster", "{END}"));'.replace("bulk.", 'bulk.", $n, "d.')),
        ("k.py", f"CODE = {LIBRARY_CALL.replace('BREAK', ' ' * 100)!r}"),
        ("k.py", "CODE = 'memcpy_async_tx(to, source, size, full);'"),
    ],
)
def test_a_copy_is_found_however_its_text_is_laid_out(name, text):
    assert verdicts({name: text}) == ["unproven"]


@pytest.mark.parametrize(
    ("name", "call"), [("k.mojo", "cp_async_bulk_tensor_shared_cluster_global"), ("k.py", "T.ptx_cp_async_bulk")]
)
def test_a_librarys_wrapper_is_named(name, call):
    assert [each.path for each in plan_of({name: f"{call}(to, source, bar)\n"}).skipped] == [name]


@pytest.mark.parametrize(
    ("old", "verdict"), [("SIZE", "local"), *((each, "unproven") for each in ("\n}", "#", "; ", "asm volatile"))]
)
def test_a_replacement_that_could_break_the_guard_counts_as_a_change(old, verdict):
    assert verdicts({"k.py": f"SOURCE = {CUDA!r}\nbuild(SOURCE.replace({old!r}, ' '))\n"}) == [verdict]


@pytest.mark.parametrize(("method", "verdict"), [("other", "local"), ("build", "unproven")])
def test_an_object_of_unknown_class_may_change_the_string_in_a_method_of_the_trees(method, verdict):
    jit = f"class Jit:\n    def {method}(self, text):\n        return minified(text)\n"
    assert verdicts({"k.py": f"SOURCE = {CUDA!r}\ndef go(jit):\n    jit.build(SOURCE)\n", "jit.py": jit}) == [verdict]


def test_a_value_that_any_text_gives_a_macro_may_be_a_constructs_word():
    settings = (f"SCOPE={each} STAGES=2\n" for each in ("cta", WORD))
    programs = ({"k.py": f"SOURCE = {CUDA!r}\nbuild(SOURCE)\n", "flags.txt": each} for each in settings)
    assert list(map(verdicts, programs)) == [["local"], ["unproven"]]


@pytest.mark.parametrize(
    ("use", "verdict"),
    [
        ("build(Template(SOURCE).substitute(size=64))", "local"),
        ("build(engine.from_string(SOURCE).render(size=64))", "local"),
        ("build(' '.join(Template(SOURCE).substitute(size=64).split()))", "unproven"),
        ("pool.submit(minified, SOURCE)", "unproven"),
        ("build(library.paired(SOURCE))", "unproven"),
        ("build(SOURCE, 64 * SOURCE.count('asm'))", "unproven"),
        ("build(SOURCE, '--pre-incl" + "ude=pair.h')", "unproven"),
    ],
)
def test_a_string_is_proved_only_if_it_goes_to_a_compiler_as_it_is(use, verdict):
    assert verdicts({"k.py": f"SOURCE = {CUDA!r}\n{use}\n"}) == [verdict]


@pytest.mark.parametrize(("name", "form"), [("run.yaml", "scope: %s\n"), ("tuning.db", "\0barrier.%s.wait\0")])
def test_settings_and_data_may_give_a_string_a_construct(project, name, form):
    trees = ({"k.py": f"build({CUDA!r})\n", name: form % each} for each in ("cta", WORD))
    assert [project(files, name=str(at)).verdicts() for at, files in enumerate(trees)] == [["local"], ["unproven"]]


@pytest.mark.parametrize(
    ("form", "verdict"),
    [
        ("%s.replace('N', '4')", "local"),
        ("' '.jo" + "in(%s.split())", "unproven"),
        ("%s.replace('asm', '')", "unproven"),
    ],
)
def test_a_jit_that_reshapes_a_file_keeps_it_from_being_edited(form, verdict):
    name = "k.c" + "u"
    text = form % (f"open('{name}').re" + "ad()")
    assert verdicts({name: CUDA, "run.py": f"RawKernel({text})"}) == [verdict]


IN_CPP = f'const char* code = R"cu({CUDA})cu";\n'


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        ({"host.cc": IN_CPP + "void go() { build(code); }"}, "local"),
        ({"host.cc": IN_CPP, "jit.cc": "void fill(string& s) { s.replace(s.find(key), 3, value); }"}, "unproven"),
        ({"host.cc": IN_CPP + 'void go() { char all[900]; snprintf(all, 900, "%s", code); }'}, "unproven"),
        ({"host.cc": IN_CPP.replace("* code", " code[900]")}, "unproven"),
        ({"host.cc": f'#define CODE R"cu({CUDA.replace(chr(10), " ")})cu"\n'}, "unproven"),
        ({"k.cu.in": CUDA, "build.sh": "envsubst < k.cu.in > out"}, "local"),
        ({"k.cu.in": CUDA, "build.sh": "gr" + "ep -v '^#' k.cu.in > out"}, "unproven"),
        ({"k.cu.j2": CUDA.replace("64", "{{- size }}")}, "unproven"),
    ],
)
def test_a_text_that_is_not_followed_is_proved_only_where_no_code_works_on_text(files, verdict):
    assert verdicts(files) == [verdict]


@pytest.mark.parametrize(
    ("name", "text", "verdict"),
    [
        ("build.sh", "nvcc -c %s\nls | he" + "ad -1", "local"),
        ("build.sh", "he" + "ad -n 20 %s | nvcc -x cu -", "unproven"),
        (
            "host.cc",
            'void go() { ifstream in("%s"); get' + "line(in, text); nvrtcCreate" + "Program(&p, text); }",
            "unproven",
        ),
        ("join.py", "for line in op" + "en('%s'):\n    line.starts" + "with('#') or print(line)", "unproven"),
    ],
)
def test_a_file_that_a_script_or_a_program_cuts_up_is_not_edited(name, text, verdict):
    unit = "k.c" + "u"
    assert verdicts({unit: CUDA, name: text % unit}) == [verdict]
