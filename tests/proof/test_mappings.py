"""Code that makes a peer's address counts wherever a build may take it from, whether or not a script is seen to."""

import pytest

from tests.corpus import planned
from tests.kernels import CALLER, HELPER, REMOTE_CALLER, whole
from tests.proof.test_build_steps import KERNEL, OWN, READ, site_in

MAPPED = "__cluster_map_shared_rank(p, 1)"
FAR = "__device__ inline void* place(char* p) { return RESULT; }\n"
SOLO = {"copy.cuh": HELPER, "k.cu": KERNEL, "place.h": OWN}
USER = {"far/user.cu": '#include "other.h"\n'}
INCLUDE = "#inc" + 'lude "{header}"'  # in pieces, or the proof of `samples/` would take this file for such a template
ELSEWHERE = {
    "a header": USER | {"far/other.h": FAR},
    "behind a helper": USER | {"far/other.h": FAR.replace("place", "step") + FAR.replace("RESULT", "step(p)")},
    "a macro": USER | {"far/other.h": "#define place(p) RESULT\n"},
    "a unit with no kernel": {"far/other.cu": FAR},
    "a string of C++": {"host.cpp": f'const char* prelude = R"({FAR})";\n'},
    "a string of Python": {"host.py": f'PRELUDE = """{FAR}"""\n'},
    "a template that includes any header": {
        "entry.cu.in": f"{INCLUDE}\n__global__ void entry(char* p) {{ CALL(RESULT); }}\n"
    },
}


@pytest.mark.parametrize("way", ELSEWHERE)
def test_a_mapping_that_no_include_leads_to(way):
    programs = ({name: text.replace("RESULT", each) for name, text in ELSEWHERE[way].items()} for each in ("p", MAPPED))
    assert [site_in(SOLO | each).verdict for each in programs] == ["local", "unproven"]


@pytest.mark.parametrize(
    ("rest", "verdict"), [("mbarrier.arrive.b64 _, [t];", "local"), ("mov.u32 %0, t;", "unproven")]
)
def test_only_a_remote_arrival_keeps_its_mapping_to_itself(rest, verdict):
    far = FAR.replace("return RESULT", f'asm("{{ .reg .u32 t; mapa.u32 t, %0, 1;\\n" "{rest} }}" : "+r"(p))')
    assert site_in(SOLO | {"tests/entry.py": f'CODE = r"""{far}"""\n'}).verdict == verdict


def test_a_header_counts_by_any_construct_under_a_name_that_the_unit_has_too():
    far = FAR.replace("return RESULT", "STEP(); return p + distance")
    headers = ({"far/other.h": far.replace("STEP", each)} for each in ("__syncthreads", "__cluster_barrier_wait"))
    assert [site_in(SOLO | USER | each).verdict for each in headers] == ["local", "unproven"]


HOOKED = HELPER + CALLER.replace('#include "copy.cuh"', "#ifndef PLACE\n#define PLACE(p, rank) p\n#endif")
HOOKED = HOOKED.replace("load_tile(tile", "PLACE(tile, 1); load_tile(tile")
BUILT = {"k.cu": HOOKED, "Makefile": "all:\n\tnvcc -DPLACE=$(CHOICE) k.cu"}
IN_A_STRING = {"k.py": f'CODE = r"""{HOOKED}"""\n'}
FAR_APART = {
    "a script": BUILT | {"ci.sh": "make CHOICE=NAME"},
    "a table": BUILT | {"choices.csv": "pair,NAME"},
    "prose": BUILT | {"README.md": "Run `make CHOICE=NAME`."},
    "a keyword for a string": IN_A_STRING | {"app.py": 'build(place="NAME")'},
    "an edit of a string, by any module": {"k.py": f'CODE = r"""{whole()}"""\n', "app.py": 'edit("NAME(tile, 1)")'},
    "an edit by a program in C++": {"k.cu": whole(), "tool.cpp": 'int main() { edit("NAME(tile, 1)"); }'},
    "a header for a string": IN_A_STRING | {"pair.h": "#define PLACE NAME\n"},
    "an edit of a file that another module names": {
        "copy.cuh": HELPER,
        "k.cu": CALLER,
        "paths.py": 'UNIT = "k.cu"',
        "app.py": 'build(paths.UNIT, tile="NAME(tile, 1)")',
    },
}


@pytest.mark.parametrize("way", FAR_APART)
def test_a_value_may_stand_far_from_the_place_where_it_goes_in(way):
    names = ("same", MAPPED.partition("(")[0])
    sites = [site_in({name: text.replace("NAME", each) for name, text in FAR_APART[way].items()}) for each in names]
    assert [(each.verdict, "PTX can settle it" in each.advice) for each in sites] == [
        ("local", False),
        ("unproven", False),
    ]


@pytest.mark.parametrize(("address", "verdict"), [("tile + PLACE(16, 1)", "local"), ("PLACE(tile, 1)", "unproven")])
def test_an_address_does_not_go_through_a_macro_that_is_only_a_default(address, verdict):
    assert site_in({"k.cu": HOOKED.replace("load_tile(tile", f"load_tile({address}")}).verdict == verdict


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.csv", "guide.html"])
def test_a_caller_in_data_counts(name):
    verdicts = [site_in({"copy.cuh": HELPER, "k.cu": CALLER, name: each}).verdict for each in ("", REMOTE_CALLER)]
    assert verdicts == ["local", "unproven"]


PTX = b""".version 8.7
.target sm_120a
.visible .entry k() { .shared .b8 s[64]; .reg .b64 p;
cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [p], 16, [s + 32]; ret; }"""


def test_ptx_that_needs_a_preprocessor_is_not_the_whole_program():
    verdicts = [planned({"k.ptx": top + PTX}).sites[0].verdict for top in (b"", b"#define ret exit\n")]
    assert verdicts == ["local", "unproven"]


@pytest.mark.parametrize(
    ("name", "text", "verdict"),
    [
        ("build.sh", "ptxas k.ptx", "local"),
        ("build.sh", "sed -i -f pair.sed k.ptx", "unproven"),
        ("build.sh", "sed -i -f pair.sed *.ptx", "unproven"),
        ("load.py", f'load(open("k.ptx"){READ})', "local"),
        ("load.py", f'load(open(f"{{name}}.ptx"){READ}.replace("0;", rank))', "unproven"),
        ("build.sh", "for f in *.ptx; do $FILTER $f | ptxas - -o k.cubin; done", "unproven"),
        ("build.sh", "cpp -P -DWARP_SZ=0x1000000 k.ptx", "unproven"),
        ("build.sh", "gcc -E -x c k.ptx", "unproven"),
        ("load.py", 'load(get_data("k.ptx").replace("0;", rank))', "unproven"),
        ("load.py", 'load(["mapa.u32 s, s, 1;" if "0;" in each else each for each in lines("k.ptx")])', "unproven"),
        ("load.cpp", 'void load() { text << std::ifstream("k.ptx").rdbuf(); text.replace(at, 1, rank); }', "unproven"),
    ],
)
def test_ptx_that_a_program_edits_is_not_the_whole_program(name, text, verdict):
    assert [site.verdict for site in planned({"k.ptx": PTX, name: text.encode()}).sites] == [verdict]


def test_one_under_a_name_that_the_kernel_does_not_call_changes_nothing():
    assert (
        site_in(SOLO | USER | {"far/other.h": FAR.replace("place", "step").replace("RESULT", MAPPED)}).verdict
        == "local"
    )


HELPERS = """
constexpr int kFar = 1;
using Place = char*&;
template <class T> __device__ void set(T to, void* from) { *(void**)&to = from; }
__device__ void by_alias(Place to, void* from) { to = (char*)from; }
__device__ void third(char*& p) { p = (char*)RESULT; }
__device__ void second(char*& p) { third(p); }
__device__ void first(char*& p) { second(p); }
template <bool Far> struct Side {};
namespace pair { __device__ char* on(char* p, Side<true>) { return (char*)RESULT; } }
__device__ char* on(char* p, Side<false>) { return p; }
template <int Distance> __device__ char* at(char* p) { return p + Distance; }
struct Step { __device__ Step(char*& p) { third(p); } };
__global__ void __cluster_dims__(2, 1, 1)"""


@pytest.mark.parametrize(
    "lost",
    [
        "char* all[] = {p, p}; all[kFar] = (char*)RESULT; p = all[0];",
        "char*& same = p; if (kFar) set<Place>(same, RESULT);",
        "if (kFar) set<Place>(p, RESULT);",
        "if (kFar) by_alias(p, RESULT);",
        "if (kFar) first(p);",
        "if (kFar) { Step step(p); }",
        "char* other; (kFar ? p : other) = (char*)RESULT;",
        "if (kFar) (void*&)p = RESULT;",
        "if (kFar) ((void**)&p)[0] = RESULT;",
        "p = on(p, Side<kFar>{});",
        "__shared__ long slot; slot = (long)RESULT; p = (char*)slot;",
        "void* other = RESULT; p = at<kFar>(p);",
    ],
)
def test_no_build_settles_an_address_that_the_trace_lost_in_a_kernel_that_maps_one(lost):
    kernel = CALLER.replace("__global__ void", HELPERS).replace("load_tile(tile", f"char* p = tile; {lost} load_tile(p")
    sites = [site_in({"copy.cuh": HELPER, "k.cu": kernel.replace("RESULT", each)}) for each in ("p", MAPPED)]
    assert ["PTX can settle it" in each.advice for each in sites] == [True, False]


@pytest.mark.parametrize(
    "fragment", ["ptx::getctarank(space, p)" + ";", "ptx::st_async(p, 1, bar)" + ";", "my::on_rank"]
)
def test_a_fragment_counts_whatever_its_construct_is_named(fragment, tmp_path):
    (tmp_path / "library.toml").write_text('[functions]\n"my::on_rank" = "map-to-peer"\n')

    def verdict(step):
        files = SOLO | {"build.sh": 'sed -i "5r $1" k.cu', "step.inc": step}
        sources = {name: text.encode() for name, text in files.items()}
        return planned(sources, library_files=(tmp_path / "library.toml",)).sites[0].verdict

    assert [verdict("step();"), verdict(fragment)] == ["local", "unproven"]


@pytest.mark.parametrize(("result", "is_settled"), [("p", True), (MAPPED, False), ("p + (1 << 24)", False)])
def test_for_the_compiler_only_a_namesake_that_makes_a_peers_address_counts(result, is_settled):
    far = FAR.replace("return RESULT", f"__cluster_barrier_wait(); return {result}")
    kernel = KERNEL.replace("__global__ void", "__global__ void __cluster_dims__(2, 1, 1)")
    assert ("PTX can settle it" in site_in(SOLO | USER | {"k.cu": kernel, "far/other.h": far}).advice) == is_settled


@pytest.mark.parametrize(("result", "is_settled"), [("p", True), (MAPPED, False)])
def test_the_trace_does_not_see_what_an_operator_does(result, is_settled):
    step = f"struct Rank {{}};\n{FAR}__device__ void operator+=(char*& p, Rank) {{ p = (char*)place(p); }}\n"
    body = "  __cluster_barrier_wait();\n  char* to = tile;\n  if (kFar) to += Rank{};\n  load_tile(to"
    unit = step.replace("RESULT", result) + CALLER.replace("  load_tile(tile", body)
    assert ("PTX can settle it" in site_in({"copy.cuh": HELPER, "k.cu": unit}).advice) == is_settled


@pytest.mark.parametrize(
    ("top", "is_settled"),
    [
        ("constexpr int kBytes = 16;", True),
        ("constexpr bool kBytes = false;", False),
        ("const bool kBytes = 0;", False),
    ],
)
def test_a_switch_may_turn_on_a_mapping_that_the_trace_misses(top, is_settled):
    body = "  *(char*)__cluster_map_shared_rank(tile, 1) = kBytes;\n  load_tile(tile"
    unit = f"{top}\n" + CALLER.replace("  load_tile(tile", body)
    assert ("PTX can settle it" in site_in({"copy.cuh": HELPER, "k.cu": unit}).advice) == is_settled


def test_a_function_of_the_programs_is_no_conversion_whatever_its_name():
    far = FAR.replace("place", "far_cast").replace("RESULT", MAPPED)
    unit = far + CALLER.replace("load_tile(tile", "load_tile(far_cast(tile)")
    assert site_in({"copy.cuh": HELPER, "k.cu": unit}).verdict == "remote"


@pytest.mark.parametrize(("jump", "is_seen"), [("return;", False), ("goto again;", True)])
def test_a_write_after_the_copy_reaches_it_by_a_jump(jump, is_seen):
    body = "  char* to = tile;\nagain:\n  load_tile(to, src, &ready);\n"
    body += f"  to = (char*)__cluster_map_shared_rank(tile, 1);\n  {jump}\n"
    site = site_in({"copy.cuh": HELPER, "k.cu": CALLER.replace("  load_tile(tile, src, &ready);\n", body)})
    assert ("a peer's address may reach" in site.reason) == is_seen


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_mapping_is_traced_to_a_call_behind_any_number_of_macros(depth):
    macros = "#define LOAD0 load_tile\n" + "".join(f"#define LOAD{n + 1} LOAD{n}\n" for n in range(depth - 1))
    far = REMOTE_CALLER.replace("load_tile(", f"LOAD{depth - 1}(")
    assert site_in({"copy.cuh": HELPER + macros, "near.cu": CALLER, "far.cu": far}).verdict == "remote"
