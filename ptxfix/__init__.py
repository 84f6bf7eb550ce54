"""Find, prove and fix bulk copies into `.shared::cluster`. Modules that start with an underscore are private."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ptxfix._api import Result, Site, fix_ptx, fix_source

__all__ = ["Result", "Site", "fix_ptx", "fix_source"]
__version__ = "0.1.0"

if not TYPE_CHECKING:

    def __getattr__(name):
        """Import on first use, so that the command line starts fast."""
        from importlib import import_module

        if name in __all__:
            return getattr(import_module("ptxfix._api"), name)
        if name in ("runtime", "tvm"):
            return import_module(f"ptxfix.{name}")
        raise AttributeError(f"module 'ptxfix' has no attribute {name!r}")
