"""The builds that `#if` is evaluated for, as the macros that nvcc defines in each."""

import re
from typing import NamedTuple

_FEATURE = re.compile(r"__CUDA_ARCH_FEAT_SM(\d+)_ALL")
_NEVER = {"__HIPCC__", "__HIP_DEVICE_COMPILE__", "__INTELLISENSE__", "__CLION_IDE__", "_NVHPC_CUDA"}


class Known(NamedTuple):
    """What is known of a macro. None is "it depends on the build"."""

    is_defined: bool | None
    value: int | None = None


class Target(NamedTuple):
    arch: int
    toolkit: tuple[int, int]
    cccl: int
    is_clang: bool | None = None

    def macro(self, name: str) -> Known | None:
        major, minor = self.toolkit
        if name == "__CUDA_ARCH__":
            return Known(True, self.arch)
        if name in ("__CUDACC_VER_MAJOR__", "__CUDACC_VER_MINOR__"):
            return Known(True, major if "MAJOR" in name else minor)
        if name in ("CUDART_VERSION", "CUDA_VERSION"):
            return Known(True, major * 1000 + minor * 10)
        if name == "__CUDA__":
            return Known(self.is_clang, 1)
        if name == "__clang__":
            return Known(self.is_clang or None, 1)  # it may be nvcc's host compiler
        if name in ("__cccl_ptx_isa", "__cplusplus"):
            return Known(True)
        if name == "CCCL_VERSION":
            return Known(True, self.cccl)
        if name in ("__CUDA_ARCH_SPECIFIC__", "__CUDA_ARCH_FAMILY_SPECIFIC__"):
            return Known(None, self.arch)
        if feature := _FEATURE.fullmatch(name):
            return Known(None, 1) if int(feature[1]) * 10 == self.arch else Known(False)
        if name == "__CUDACC__":
            return Known(True, 1)
        return Known(False) if name in _NEVER else None


# A version test is taken to hold for every toolkit and chip if it holds for all of these.
_TOOLKITS = {(12, 8): 2_007_000, (12, 9): 2_008_000}
_TOOLKITS |= {
    (major, minor): (major - 10) * 10**6 + minor * 1000
    for major, minor in (*((13, each) for each in range(10)), (14, 0), (99, 9))
}


def _targets(*archs: int) -> tuple[Target, ...]:
    return tuple(Target(arch, *each) for each in _TOOLKITS.items() for arch in archs)


SM_12X = _targets(1200, 1210)
LATER = tuple(_targets(arch)[-1] for arch in (*range(1220, 1410, 10), 9990))  # the guard has no upper bound
BEFORE_SM_12X = _targets(900, 1000, 1010, 1030, 1100)
# The fix of a libcu++ call needs CCCL 2.8, and what it leaves for older ones is not a site to fix again.
_FIXABLE = tuple(target._replace(cccl=max(target.cccl, 2_008_000), is_clang=False) for target in SM_12X)
FIXABLE_SM_12X = (*_FIXABLE, *(target._replace(is_clang=True) for target in _FIXABLE[-2:]))
