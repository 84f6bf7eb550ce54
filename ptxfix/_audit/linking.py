"""Follow calls between relocatable modules, as the device linker would."""

from collections.abc import Iterable
from typing import NamedTuple

from ptxfix._binary.module import POINTER_PREFIX, SYSCALL_PREFIX, Module, reachable, syscalls_reached


class _Symbol(NamedTuple):
    """A module's own function, or with an architecture for its home, whichever modules define the name."""

    home: Module | str
    name: str


class Link:
    def __init__(self, modules: Iterable[Module]) -> None:
        self._calls: dict[_Symbol | str, list[_Symbol | str]] = {}
        kernels = []
        for module in filter(lambda module: module.is_relocatable, modules):
            kernels += [_Symbol(module, kernel) for kernel in module.kernels]
            for name, callees in module.calls.items():
                self._calls[_Symbol(module, name)] = [_resolved(module, callee) for callee in callees]
                self._calls.setdefault(_Symbol(module.arch, name), []).append(_Symbol(module, name))
        self._syscalls = syscalls_reached(self._calls)
        self._launched = reachable(self._calls, kernels)

    def syscalls(self, module: Module) -> dict[str, tuple[str, ...]]:
        """As `Module.syscalls`, with the calls that leave the module."""
        if not module.is_relocatable:
            return module.syscalls
        return {kernel: tuple(sorted(self._syscalls.get(_Symbol(module, kernel), ()))) for kernel in module.kernels}

    def loose_functions(self, module: Module) -> list[str]:
        """Device functions that make the call, and that wait for a kernel in code that was not audited."""
        symbols = (_Symbol(module, name) for name in module.calls if not name.startswith(POINTER_PREFIX))
        return [symbol.name for symbol in symbols if symbol in self._syscalls and symbol not in self._launched]


def _resolved(module: Module, callee: str) -> _Symbol | str:
    if callee.startswith(SYSCALL_PREFIX):
        return callee
    is_own = callee in module.calls and not callee.startswith(POINTER_PREFIX)
    return _Symbol(module if is_own else module.arch, callee)
