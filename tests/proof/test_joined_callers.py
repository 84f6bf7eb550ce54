"""A cluster kernel that calls the copy only once a build has joined, linked or edited its file."""

import pytest

from tests.kernels import CALLER, HELPER, LOCAL, REMOTE_CALLER
from tests.proof.test_build_steps import READ, site_in

SOLO = {"copy.cuh": HELPER, "k.cu": CALLER}
MEET = "__device__ inline void meet() { __cluster_barrier_wait(); }\n"
FOR_HOPPER = "__device__ inline void meet() {\n#if __CUDA_ARCH__ == 900\n__cluster_barrier_wait();\n#endif\n}\n"
PAIR = "__global__ void pair(char* p) { meet(); CALLEE(p, p, 0); }\n"
PLAIN = MEET + PAIR.replace("CALLEE", "load_tile")
NAMESAKE = "struct Tile { __device__ void load_tile(int) {} };\n"
OVERLOAD = "__device__ inline void load_tile(int) {}\n"
PASTED = "#define LOAD(what) load_##what\n" + MEET + PAIR.replace("CALLEE", "LOAD(tile)")
JOIN = {"build.sh": "cat k.cu pair.cu > all.cu"}
LINK = {"Makefile": "FLAGS = -rdc=true"}
IN_PTX = {"pair.ptx": ".entry k() .reqnctapercluster 2 { call _Z9load_tilePvPKvPm; }"}
EXPORTED = {"copy.cuh": HELPER.replace("inline ", "")}
INCLUDE = "#inc" + "lude"  # in pieces, or the proof of `samples/` would take this file for a template
WAYS = {
    "as a value": ({"pair.cu": MEET + PAIR.replace("CALLEE", "run<load_tile>")}, JOIN),
    "beside an overload": ({"pair.cu": OVERLOAD + PLAIN}, JOIN),
    "by a pasted name": ({"pair.cu": PASTED}, JOIN),
    "forced in": ({"pair.cu": PASTED}, {"build.sh": "nvcc -include $HEADER pair.cu"}),
    "joined by a JIT": (
        {"pair.cu": OVERLOAD + PLAIN},
        {"jit.py": f'RawModule(open("k.cu"){READ} + open("pair.cu"){READ})'},
    ),
    "linked by a pasted name": (EXPORTED, {"pair.cu": PASTED}),
    "linked to PTX": (EXPORTED | IN_PTX, LINK),
    "linked as a README says": (EXPORTED | IN_PTX, {"README.md": "`nvcc -rdc=true`"}),
    "in a comment": ({"k.cu": f"{CALLER}/*\n{PLAIN}*/\n"}, {"build.sh": "sed -i -f uncomment.sed k.cu"}),
    "in prose, with a helper": (
        {"meet.cuh": MEET, "other.cu": f'{INCLUDE} "meet.cuh"'},
        {"guide.md": f'{INCLUDE} "meet.cuh"\n' + PAIR.replace("CALLEE", "load_tile")},
    ),
    "in one of several patches": (
        {"extra/pair.patch": "+++ b/pair.cu\n+" + PAIR.replace("CALLEE", "load_tile")},
        {"build.sh": "for each in */*; do git apply $each; done"},
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_it_counts_once_the_build_does_so(way):
    code, build = WAYS[way]
    assert [site_in(SOLO | code | each).verdict for each in ({}, build)] == ["local", "unproven"]


DECLARATION = "__device__ void NAME(void*, const void*, uint64_t*);"


@pytest.mark.parametrize(
    ("declaration", "callee"),
    [
        (DECLARATION.replace("NAME", "load_tile"), "load_tile"),
        ("inline " + DECLARATION.replace("NAME", "load_tile"), "load_tile"),
        (f"#define DECLARE(NAME) {DECLARATION}\nDECLARE(load_tile)", "load_tile"),
        ('extern "C" ' + DECLARATION.replace("NAME", "_Z9load_tilePvPKvPm"), "_Z9load_tilePvPKvPm"),
    ],
)
def test_a_unit_that_only_declares_the_function_may_be_linked_to_it(declaration, callee):
    solo = f"{declaration}\n{PAIR}".replace("CALLEE", callee).replace("meet();", "")
    pair = f"{declaration}\n{MEET}{PAIR}".replace("CALLEE", callee)
    assert [site_in(SOLO | {"pair.cu": each}).verdict for each in (solo, pair)] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("declared", "head", "use"),
    [
        ("struct S {}; __device__ void operator!(S);", "void operator!(S)", "!S{};"),
        ("using F = void(); struct S { __device__ F run; };", "void S::run()", "S{}.run();"),
    ],
)
def test_units_that_share_a_header_may_be_linked_with_no_flag_in_sight(declared, head, use):
    body = "{ __shared__ char tile[16]; __shared__ uint64_t bar; load_tile(tile, nullptr, &bar); }"
    kernel = f'{INCLUDE} "api.h"\n__global__ void NAME() {{ {use} }}\n'
    own = f"{HELPER}{kernel}__device__ {head} {body}\n".replace("NAME", "own")
    others = (kernel, kernel.replace(use, f"__cluster_barrier_wait(); {use}"))
    sites = (site_in({"api.h": declared, "k.cu": own, "pair.cu": each}) for each in others)
    assert ["may run in a cluster" in each.reason for each in sites] == [False, True]


def test_a_copy_that_only_an_operator_leads_to_is_not_taken_for_dead():
    body = "{ __shared__ char tile[16]; __shared__ uint64_t bar; load_tile(tile, nullptr, &bar); }"
    code = f"{HELPER}struct S {{}};\n__device__ void operator!(S) {body}\n__global__ void own() {{ !S{{}}; }}\n"
    assert site_in({"k.cu": code}).verdict == "unproven"


METHOD = "struct S { __device__ static void meet(); };\n"
FUNCTION = "namespace S { __device__ void meet(); }\n"


@pytest.mark.parametrize(
    ("declared", "other", "verdict"),
    [
        (METHOD, "__device__ void S::meet() {}", "local"),
        (METHOD, "", "unproven"),
        (METHOD, "__device__ void S::part() {}", "unproven"),
        (METHOD, "using T = S;\n__device__ void T::meet() { WAIT }", "unproven"),
        (METHOD, "__device__ void S::meet() {\n#if __CUDA_ARCH__ < 1200\nWAIT\n#endif\n}", "unproven"),
        (FUNCTION, "__device__ void S::meet() {}", "local"),
        (FUNCTION, "namespace T { __device__ void meet() {} }", "unproven"),
        (FUNCTION, "#ifndef HAVE_LIBRARY\n__device__ void S::meet() {}\n#endif", "unproven"),
        (FUNCTION.replace("meet", "__meet"), "", "unproven"),
        (FUNCTION.replace("meet", "init"), "", "unproven"),
        (FUNCTION, "__device__ void S::meet(int a, int b) {}", "unproven"),
    ],
)
def test_code_that_is_only_declared_needs_a_harmless_body_in_every_build(declared, other, verdict):
    call = f"S::{declared.partition('(')[0].split()[-1]}();"
    kernel = declared + CALLER.replace("load_tile(tile", f"{call} load_tile(tile")
    other = declared + other.replace("WAIT", "__cluster_barrier_wait();") + "\n"
    assert site_in(SOLO | {"k.cu": kernel, "other.cu": other}).verdict == verdict


@pytest.mark.parametrize("top", ["using Hook = void (*)();", "struct Hook { virtual __device__ void operator()(); };"])
def test_a_pointer_that_a_kernel_is_given_may_lead_into_a_library(top):
    kernel = f"{top.replace('()();', '()() {}')}\n" + CALLER.replace("own(", "own(Hook& hook, ")
    programs = (SOLO | {"k.cu": kernel, "build.sh": f"nvcc {each} k.cu"} for each in ("", "-rd" + "c=true"))
    assert [site_in(each).verdict for each in programs] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("name", "script", "is_taken_in"),
    [
        ("pair.cu.gz", "", True),
        ("more.tgz", "tar xf more.tgz; nvcc k.cu", True),
        ("more.tgz", "nvcc k.cu", False),
        ("snippet.txt.gz", "zcat snippet.txt.gz | nvcc -x cu -", True),
        ("snippet.txt.gz", "python -c 'Raw" + 'Kernel(gzip.open("snippet.txt.gz"))\'', True),
        ("digits.gz", "python -c 'gzip.open(\"digits.gz\")'; nvcc k.cu", True),
        ("more.tgz", "tar -C build --extract --file more.tgz; nvcc k.cu", True),
        ("more-1.0.tar.gz", "tar xzf more-$VERSION.tar.gz", True),
        ("libfar.a", "nvcc -dlink k.o $(LIBS)", True),
        ("libown.a", "nvcc -dlink k.o; ar rcs libown.a k.o", False),
        ("libfar.a", "nvcc k.o $(LIBS)", False),
        ("pair.o", "nvcc -dlink k.o pair.o", True),
        ("pair.o", "nvcc -dlink k.o *.o", True),
        ("copy.cubin", "nvcc -dlink k.o copy.cubin", True),
        ("k.o", "nvcc -dlink k.o pair.o", False),
        ("prebuilt/k.o", "nvcc -dlink k.cu prebuilt/k.o", True),
        ("out/k.o", "nvcc -dc k.cu -o out/k.o; nvcc out/k.o", False),
        ("pair.o", 'run(["nvcc", "-dc", "k.cu", "pair.o"])', True),
        ("more.pt", "python -m zipfile -e more.pt more; nvcc k.cu more/*", True),
        ("more.pt", "load more.pt; nvcc k.cu", False),
        ("all.o", "nvcc -dlink k.o -o all.o", False),
    ],
)
def test_a_binary_that_the_build_takes_in_may_hold_one(project, name, script, is_taken_in):
    made = project(SOLO | {name: b"\0load_tile", "build.sh": script}, git=False)
    skipped = [each["path"] for each in made.check()["skipped"]]
    assert (made.verdicts(), skipped) == ((["unproven"], [name]) if is_taken_in else (["local"], []))


def test_the_flag_and_the_object_may_stand_in_two_files(project):
    files = SOLO | {"pair.o": b"\0load_tile", "build.sh": "nvcc $FLAGS k.cu pair.o"}
    assert [project(files | each, git=False, name=f"{len(each)}").verdicts() for each in ({}, LINK)] == [
        ["local"],
        ["unproven"],
    ]


@pytest.mark.parametrize(("mark", "verdict"), [("__forceinline__", "local"), ("inline", "unproven")])
def test_a_unit_for_another_chip_may_be_linked_to_an_inline_function(mark, verdict):
    call = "\n#if __CUDA_ARCH__ == 900\nload_tile(p, p, 0);\n#endif\n"
    pair = f'{INCLUDE} "copy.cuh"\n__global__ void pair(char* p) {{ __cluster_barrier_wait(); {call} }}\n'
    assert site_in(SOLO | LINK | {"copy.cuh": HELPER.replace("inline", mark), "pair.cu": pair}).verdict == verdict


@pytest.mark.parametrize(("text", "verdict"), [("TEXT", "local"), ("base64.b64" + "decode(TEXT)", "unproven")])
def test_a_unit_that_a_program_decodes_may_hold_any_caller(text, verdict):
    assert site_in(SOLO | {"make.py": f'open("made{".c" + "u"}", "wb").write({text})'}).verdict == verdict


PATCH = "--- a/k.cu\n+++ b/k.cu\n+  __cluster_barrier_wait();\n"


@pytest.mark.parametrize(
    ("name", "text", "script"),
    [
        ("pair.patch", PATCH, "patch < $VARIANT.patch"),
        ("pair.patch", PATCH, "ls | xargs git -C . apply"),
        ("pair.patch", PATCH.replace("---", "***").replace("+++", "---"), "cat pair.patch | patch"),
        ("pair.txt", "diff --git a/k.cu b/k.cu\n" + PATCH, "git apply pair.txt"),
        ("k.cu.orig", f'{INCLUDE} "copy.cuh"\n{PLAIN}', "cp k.cu.orig more.cu"),
        ("notes", "", "git checkout pair -- k.cu"),
    ],
)
def test_any_text_counts_once_a_script_takes_it_in(project, name, text, script):
    made = project(SOLO | {name: text}, git=False)
    assert made.verdicts() == ["local"]
    made.write({"build.sh": script})
    assert made.verdicts() == ["unproven"]


@pytest.mark.parametrize(("statement", "verdict"), [("step();", "local"), ("meet();", "unproven")])
def test_a_script_may_put_in_a_call_of_the_units_own_function(statement, verdict):
    assert site_in(SOLO | {"k.cu": MEET + CALLER, "edit.js": f'edit("{statement}")'}).verdict == verdict


def test_no_edit_stops_a_builds_patch_from_applying():
    patch = "+++ b/copy.cuh\n+// tuned\n" + "".join(f" {line}\n" for line in HELPER.splitlines()[7:])
    assert "stop from applying" in site_in(SOLO | {"tune.patch": patch, "build.sh": "git apply tune.patch"}).reason


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("__global__ void plain(char* p) { load_tile(p, p, 0); }", "local"),
        ("#define ROWS 4", "local"),
        ("__device__ void stage(char* p) { load_tile(p, p, 0); }", "unproven"),
        ("#define stage (load_tile)", "unproven"),
    ],
)
def test_a_string_may_offer_the_copy_to_any_other_text(code, verdict):
    assert site_in(SOLO | {"prelude.py": f'CODE = """\n{INCLUDE} "copy.cuh"\n{code}\n"""'}).verdict == verdict


def test_any_string_with_a_kernel_may_be_joined_to_one_that_includes_the_copy():
    user = {"jit.py": f'CODE = """\n{INCLUDE} "copy.cuh"\n{PAIR.replace("CALLEE", "load_tile")}"""'}
    others = (f"__global__ void other() {{ {each}(); }}" for each in ("__syncthreads", "__cluster_barrier_wait"))
    verdicts = [site_in(SOLO | user | {"common.py": f'CODE = """{each}"""'}).verdict for each in others]
    assert verdicts == ["local", "unproven"]


@pytest.mark.parametrize(("call", "verdict"), [("print", "local"), ("T.cuda.func_call", "unproven")])
def test_a_kernel_in_python_may_call_a_header_that_python_reads(call, verdict):
    files = {"sources.py": f'COPY = open("copy.cuh"){READ}', "kernel.py": f"{call}(NAME, tile, sources.COPY)"}
    assert site_in(SOLO | files).verdict == verdict


MAPS = 'asm("{\\n BLANK" "mapa.u32 %0, %0, 1;}" : "+r"(p));'


@pytest.mark.parametrize("name", ["pair.cu.in", "jit.py", "guide.md"])
@pytest.mark.parametrize(
    "step", [MAPS.replace('BLANK" "', each) for each in (r"\t", r"\n", r"\x09")] + [MAPS.replace('BLANK" "m', 'm" "')]
)
def test_neither_an_escape_nor_a_seam_hides_a_construct_in_text(name, step):
    def verdict(statement):
        code = f'{INCLUDE} "copy.cuh"\n' + PAIR.replace("CALLEE", "load_tile").replace("meet();", statement)
        return site_in(SOLO | {name: f"CODE = r'''{code}'''" if name.endswith(".py") else code}).verdict

    assert [verdict(""), verdict(step)] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("top", "call", "verdict"),
    [("", "", "local"), ("", r"\t__cluster_barrier_wait();", "unproven"), (f'{INCLUDE} "sync.cuh"\n', "", "unproven")],
    ids=["none", "after an escape", "by a name that a program puts in"],
)
def test_a_kernels_text_may_call_any_construct_in_its_sight(top, call, verdict):
    code = f'{INCLUDE} "copy.cuh"\n{top}' + PLAIN.removeprefix(MEET).replace("meet();", call)
    assert site_in(SOLO | {"sync.cuh": MEET, "jit.py": f"CODE = '''{code}'''"}).verdict == verdict


@pytest.mark.parametrize("rename", ["step=meet", "other=load_tile"])
def test_a_script_may_rename_a_function_with_no_flag_in_sight(rename):
    helpers = MEET + "__device__ void step() {}\n" + PAIR.replace("CALLEE", "other")
    files = SOLO | {"k.cu": helpers + CALLER.replace("load_tile(", "step(); load_tile(")}
    verdicts = [site_in(files | each).verdict for each in ({}, {"build.sh": f"make DEFS={rename}"})]
    assert verdicts == ["local", "unproven"]


@pytest.mark.parametrize(("comment", "verdict"), [("// why??", "local"), ("// why??" + "/", "unproven")])
def test_a_trigraph_may_change_what_is_code(comment, verdict):
    assert site_in(SOLO | {"k.cu": f"{comment}\n\n{CALLER}"}).verdict == verdict


@pytest.mark.parametrize(
    ("meet", "verdict"), [(FOR_HOPPER, "unproven"), (FOR_HOPPER.replace("cluster_barrier_wait", "syncwarp"), "local")]
)
def test_a_unit_that_is_built_for_another_chip_can_be_linked_for_this_one(meet, verdict):
    pair = "__device__ void load_tile(void*, const void*, uint64_t*);\n" + PLAIN.replace(MEET, meet)
    assert site_in(SOLO | EXPORTED | LINK | {"pair.cu": pair}).verdict == verdict


@pytest.mark.parametrize(("start", "verdict"), [("", "unproven"), ("// ", "local")])
@pytest.mark.parametrize("header", ["BACKEND(copy)", 'EMPTY "other.cuh"'])
def test_a_macro_may_name_the_header_of_the_copy(start, header, verdict):
    assert site_in(SOLO | {"pair.cu": f"{start}{INCLUDE} {header}\n{NAMESAKE}{PLAIN}"}).verdict == verdict


WRITES = 'open("gen/backend.h", "w").write(%s)'


@pytest.mark.parametrize(
    ("text", "verdict"),
    [(f"f'{INCLUDE} <{{arch}}.cuh>'", "unproven"), ('contents("copy.cuh")', "unproven"), ('"#define SIZE 4"', "local")],
)
def test_a_header_that_python_writes_may_bring_in_the_copy(text, verdict):
    files = {"pair.cu": f'{INCLUDE} "backend.h"\n{NAMESAKE}{PLAIN}', "configure.py": WRITES % text}
    assert site_in(SOLO | files).verdict == verdict


def test_include_next_passes_over_the_header_that_holds_it():
    wrapper = {
        "wrap/copy.cuh": f'{INCLUDE}_next "copy.cuh"\n{OVERLOAD}',
        "wrap/pair.cu": f'{INCLUDE} "copy.cuh"\n{PLAIN}',
    }
    assert site_in(SOLO | wrapper).verdict == "unproven"


@pytest.mark.parametrize(("size", "verdict"), [("", "local"), ("__cluster_dims__(2, 1, 1)", "unproven")])
def test_a_specialisation_has_the_cluster_size_of_its_template(size, verdict):
    template = f"template <int N> __global__ void {size} own(const void*) {{}}\ntemplate <> __global__ void own<2>("
    assert site_in(SOLO | {"k.cu": CALLER.replace("__global__ void own(", template)}).verdict == verdict


@pytest.mark.parametrize(
    ("name", "form", "lead"),
    [
        ("notes.h", "/** @code\n%s@endcode */\n", " * "),
        ("notes.h", "/// ```\n%s/// ```\n", "/// "),
        ("notebook.py", "# %%%% language=bash\n%s", "# "),
    ],
)
def test_an_example_in_a_comment_is_a_caller(name, form, lead):
    examples = (form % "".join(f"{lead}{line}\n" for line in each.splitlines()[1:]) for each in (CALLER, REMOTE_CALLER))
    assert [site_in(LOCAL | {name: each}).verdict for each in examples] == ["local", "unproven"]


@pytest.mark.parametrize(
    "call",
    ["_CCCL_PP_CAT(VERB, _tile)(0, 0, 0);", 'asm volatile("call.uni load_tile, (a, b, c);");'],
)
def test_a_call_that_no_word_of_the_code_spells(call):
    unit = f'{INCLUDE} "copy.cuh"\n#define VERB load\n__global__ void pair() {{ __cluster_barrier_wait(); CALL }}\n'
    verdicts = [site_in(LOCAL | {"pair.cu": unit.replace("CALL", each)}).verdict for each in ("", call)]
    assert verdicts == ["local", "unproven"]


@pytest.mark.parametrize(("body", "verdict"), [("", "local"), ("load_tile(a, a, 0);", "unproven")])
def test_an_overload_that_only_hands_the_call_on_is_no_definition(body, verdict):
    other = f"__device__ void load_tile(char* a) {{ {body} }}\n"
    other += "__global__ void pair(char* a) { __cluster_barrier_wait(); load_tile(a); }\n"
    assert site_in(LOCAL | {"pair.cu": other}).verdict == verdict
