"""Small CUDA programs, and ways to verify changes to them."""

import json
from dataclasses import replace

from ptxfix._build.options import BuildOptions
from ptxfix._cli import planning
from ptxfix._model import Compile, Options
from ptxfix._source import Edit, Span
from ptxfix._verify.plans import verify

OPCODE = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
COPY = f'asm volatile("{OPCODE} [%0], [%1], 16, [%2];" :: "r"(d), "l"(src), "r"(b) : "memory");'
HELPER = f"""\
__device__ inline void load(void* dst, const void* src, void* bar) {{
  unsigned d = __cvta_generic_to_shared(dst), b = __cvta_generic_to_shared(bar);
  {COPY}
}}
"""
REMOTE_CALL = "load(__cluster_map_shared_rank(buf, 1), src, __cluster_map_shared_rank(&bar, 1));"


def kernel(body="load(buf, src, &bar);", name="k"):
    return f"""\
__global__ void {name}(const void* src, int n) {{
  __shared__ alignas(16) char buf[64];
  __shared__ unsigned long long bar;
  {body}
}}
"""


def library(**more):
    return {"load.cuh": "#pragma once\n" + HELPER, "k.cu": '#include "load.cuh"\n' + kernel(), **more}


def planned(project, **options):
    return planning.planned(Options((project.root,), **options), BuildOptions(), Compile.NEEDED)


def verified(plan, **build):
    """The standard is given, so that a unit which fails is not tried again as C++20."""
    return verify(plan, BuildOptions(std="c++17", **build))


def with_text(plan, site, old, new):
    """The plan, with one site's edits replaced by the change of one piece of text."""
    start = site.span.source.text.index(old.encode(), site.span.start)
    edit = Edit(Span(site.span.source, start, start + len(old)), new.encode())
    return replace(plan, sites=tuple(replace(each, edits=(edit,)) if each is site else each for each in plan.sites))


def patch_to(project, files):
    """A patch, beside the project, that would give the files this content."""
    project.write(files)
    project.git("add", "--all")
    path = project.root.parent / "change.patch"
    project.git("diff", "--cached", f"--output={path}")
    project.git("reset", "--hard", "--quiet")
    return path


def blind_patch(project):
    files = project.snapshot().items()
    return patch_to(project, {name: data.replace(b"::cluster.global", b"::cta.global") for name, data in files})


def reviewed(project, patch, *arguments):
    result = project.run("verify", "--format", "json", patch, *arguments)
    assert result.exit_code in (0, 1), result.output
    report = json.loads(result.stdout)
    assert report["passed"] == (result.exit_code == 0)
    return report
