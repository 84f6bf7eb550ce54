"""Which PTX an sm_12x card would run, given what a project builds."""

import re

from ptxfix._build.flags import generated_code, implied_targets

_TORCH_PTX = re.compile(r"\b(\d+)\.(\d)\+PTX")
_CMAKE_ARCHITECTURES = re.compile(r"CUDA_ARCHITECTURES[\s\"]+((?:\d+[af]?(?:-\w+)?[\s;\"]*)+)")
_ARCH_FLAG = re.compile(r"(?:-arch|--gpu-architecture)[= ]((?:sm|compute)_\w+)")
_NAMES_12X = re.compile(r"(?<![\d.])12\.?[01](?![\d.])")
_ABOUT_TARGETS = re.compile(r"(?i)arch|\b(?:sm|cc)|compute|gencode|capabilit|^[\W\daf]*$")  # or a line of a list


def targets_in(build_file: str) -> list[tuple[str, str]]:
    """What a build file seems to ask for. It may be one branch of several, so any word of sm_12x counts as a target."""
    text = re.sub("#.*", "", build_file)
    numbers = ["".join(pair) for pair in _TORCH_PTX.findall(text)]
    for listed in _CMAKE_ARCHITECTURES.findall(text):
        numbers += re.findall(r"\b(\d+)\b(?!-real)", listed)
    targets = generated_code(text) + [(f"compute_{number}",) * 2 for number in numbers]
    targets += [target for arch in _ARCH_FLAG.findall(text) for target in implied_targets(arch)]
    names_12x = any(_NAMES_12X.search(line) and _ABOUT_TARGETS.search(line) for line in text.splitlines())
    return [*targets, ("compute_120", "sm_120")] if names_12x else targets


def older_ptx(targets: list[tuple[str, str]]) -> int | None:
    """The virtual architecture from 90 to 119 whose code an sm_12x card would run, if there is one."""
    native = [virtual for virtual, code in targets if re.match(r"\w+_12\d", code)]
    # PTX for compute_90a or compute_100f runs on no later family.
    portable = [code for _, code in targets if re.fullmatch(r"compute_\d+", code)]
    running = native or sorted(portable, key=lambda code: (len(code), code))[-1:]
    return next((int(found[1]) for each in running if (found := re.fullmatch(r"compute_((?:9|1[01])\d)", each))), None)
