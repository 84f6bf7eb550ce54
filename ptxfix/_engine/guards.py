"""Where a guard keeps an edit from taking, or the lack of one breaks a build."""

from collections.abc import Iterator, Sequence

from ptxfix._model import Guard, Site
from ptxfix._workspace import Workspace, has_a_fix

_ARCH_GUARD = b"__CUDA_ARCH__ >= 1200"
_WIDEN = "revert the fix, and apply it with --guard toolkit"


def warnings(sites: Sequence[Site], guard: Guard, workspace: Workspace) -> Iterator[str]:
    edits = [edit.text for site in sites for edit in site.edits]
    if edits and guard is Guard.NONE:
        yield "without a guard, the .shared::cta form fails to build with CUDA before 12.8"
    if any(b"CCCL_VERSION" in each for each in edits):
        yield "libcu++ has the cta form from CUDA 12.9 (CCCL 2.8) on; built with 12.8, its calls stay as they are"
    yield from _about_earlier_fixes(sites, guard, workspace)


def _about_earlier_fixes(sites: Sequence[Site], guard: Guard, workspace: Workspace) -> Iterator[str]:
    fixed = dict.fromkeys(site.span.source for site in sites if site.is_fixed)
    by_arch = [each for each in fixed if has_a_fix(each) and _ARCH_GUARD in each.text]
    if guard is not Guard.ARCH:
        yield from (f"{each.name} is fixed for sm_12x alone; to widen that, revert the fix first" for each in by_arch)
    elif by_arch and workspace.is_on_disk:
        from ptxfix._build.architectures import older_ptx, targets_in  # a first run has no use for these
        from ptxfix._build.files import BuildFiles

        paths = (each.path for each in workspace.sources if each.path.is_relative_to(workspace.project))
        files = BuildFiles(workspace.project, list(paths))
        for file in dict.fromkeys(file for each in by_arch for file in files.of(each.path)):
            if virtual := older_ptx(targets_in(files.text(file))):
                name = file.relative_to(workspace.project).as_posix()
                yield f"{name} runs compute_{virtual} PTX on sm_120, which still makes the call; {_WIDEN}"
