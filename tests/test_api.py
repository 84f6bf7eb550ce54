"""`ptxfix.fix_source` and `ptxfix.fix_ptx`."""

import subprocess
import sys

import pytest

import ptxfix

COPY = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
CUDA = f"""// é
__global__ void k(const char* source) {{
  __shared__ char tile[64];
  unsigned to = __cvta_generic_to_shared(tile) + OFFSET;
  asm volatile("{COPY} [%0], [%1], 16, [%0];" :: "r"(to), "l"(source));
}}
"""
PTX = f""".version 8.7
.target sm_120
.address_size 64
.visible .entry k(.param .u64 source) {{
  .reg .b32 %r<2>;
  .reg .b64 %rd<2>;
  .shared .align 16 .b8 tile[64];
  ld.param.u64 %rd1, [source];
  mov.u32 %r1, tile;
  {COPY} [%r1], [%rd1], 16, [%r1+32];
  ret;
}}
"""


def test_fix_source():
    result = ptxfix.fix_source(CUDA, defines=["OFFSET=16"])
    (site,) = result.sites
    assert (site.line, site.column, site.verdict, site.opcode, site.fixed) == (5, 3, "local", COPY, True)
    assert result.text.startswith("// é\n")
    assert "__CUDA_ARCH__ >= 1200" in result.text
    assert ptxfix.fix_source(CUDA, defines=["OFFSET=16"], guard="none").text == CUDA.replace("cluster", "cta")


def test_what_is_not_proved_stays():
    result = ptxfix.fix_source(CUDA, defines=["OFFSET=(1<<24)"], unproven="assume")
    assert (result.text, result.sites[0].verdict) == (CUDA, "remote")


def test_fix_ptx():
    assert ptxfix.fix_ptx(PTX).text == PTX.replace("cluster", "cta")
    old = PTX.replace("8.7", "8.0").replace("sm_120", "sm_90")
    assert ptxfix.fix_ptx(old).text == old
    bare = PTX.partition("\n")[2]
    assert ptxfix.fix_ptx(bare).text == bare
    assert "outside any function" in ptxfix.fix_ptx(PTX.replace(".entry", "")).skipped[0]


def test_text_that_is_not_understood_is_named():
    result = ptxfix.fix_source(f'OP = "{COPY}"\ndef', language="python")
    assert "does not parse as Python at line 2" in result.skipped[0]
    assert ptxfix.fix_source("") == ptxfix.Result("", (), ())


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"code": b""}, TypeError),
        ({"code": "", "defines": "A"}, TypeError),
        ({"code": "", "defines": ["1 bad"]}, ValueError),
        ({"code": "", "guard": "some"}, ValueError),
        ({"code": "", "language": "c"}, ValueError),
        ({"code": "", "compile": "all"}, ValueError),
        ({"code": "", "arch": "sm_7"}, ValueError),
    ],
)
def test_bad_arguments(arguments, error):
    with pytest.raises(error):
        ptxfix.fix_source(**arguments)


def test_importing_the_package_loads_nothing():
    code = "import ptxfix, sys; print([name for name in sys.modules if name.startswith('ptxfix.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
