"""The files of a run: which are read, which are reported, and which are ours to edit."""

from ptxfix._workspace.kinds import CPP_SUFFIX, FileKind
from ptxfix._workspace.workspace import Workspace, has_a_fix

__all__ = ["CPP_SUFFIX", "FileKind", "Workspace", "has_a_fix"]
