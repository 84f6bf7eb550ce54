"""The files of a run: which are read, which are reported, and which are ours to edit."""

from ptxfix._workspace.kinds import FileKind
from ptxfix._workspace.workspace import Workspace

__all__ = ["FileKind", "Workspace"]
