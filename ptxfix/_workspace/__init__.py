"""The files of a run: which are read, which are reported, and which are ours to edit."""

from ptxfix._workspace.build_inputs import JITS, spells_a_device_link
from ptxfix._workspace.kinds import (
    CPP_SUFFIX,
    FORTRAN_SUFFIXES,
    TEMPLATE_SUFFIXES,
    UNIT_SUFFIXES,
    FileKind,
    is_a_template_of_cpp,
)
from ptxfix._workspace.workspace import Workspace, has_a_fix

__all__ = [
    "CPP_SUFFIX",
    "FORTRAN_SUFFIXES",
    "JITS",
    "TEMPLATE_SUFFIXES",
    "UNIT_SUFFIXES",
    "FileKind",
    "Workspace",
    "has_a_fix",
    "is_a_template_of_cpp",
    "spells_a_device_link",
]
