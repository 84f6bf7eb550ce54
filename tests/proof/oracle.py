"""The graph's exact oracle: a kernel whose PTX holds a cluster construct must never be solo by the source."""

from typing import NamedTuple

from ptxfix._binary.names import family
from ptxfix._cuda.tree import Tree
from ptxfix._model import Guard, Options
from ptxfix._proof.facts import Facts
from ptxfix._proof.sight import Sight
from ptxfix._proof.solo import Callees
from ptxfix._ptx.module import Module
from ptxfix._ptx.proof import cluster_constructs
from ptxfix._workspace import Workspace


class Kernels(NamedTuple):
    """Those of one unit, by name, whether or not they make a copy."""

    in_ptx: set[str]
    with_a_construct: set[str]  # in their PTX
    solo: set[str]  # by the source


def kernels_of(root, unit, ptx, include_dirs=()):
    options = Options((root,), Guard.TOOLKIT, include_dirs=tuple(include_dirs))  # the PTX may be for sm_90
    tree = Tree(Workspace.open(options), options)
    files, sight = tree.includes.below(frozenset([tree.workspace.load(unit)])), Sight(Facts(tree))
    defined = [each for source in tree.own(files) for each in tree.definitions(source) if each.is_kernel and each.body]
    not_solo = {each.name for each in defined if Callees.of_kernel(sight, each, files).first}
    module = Module(ptx)
    names = {
        each: family(each.name).partition("<")[0].rpartition("::")[2] for each in module.routines if each.is_kernel
    }
    in_ptx = set(names.values())
    with_a_construct = {name for routine, name in names.items() if cluster_constructs(module, routine)}
    return Kernels(in_ptx, with_a_construct, in_ptx & {each.name for each in defined} - not_solo)
