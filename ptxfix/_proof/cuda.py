"""The front end for C++: the reader's copies, each with the means to study it."""

import gc
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ptxfix import _rulebook
from ptxfix._cuda import sites
from ptxfix._cuda.copies import Copy
from ptxfix._cuda.tree import Tree
from ptxfix._finding import Finding, Reading
from ptxfix._model import Skipped
from ptxfix._proof.study import Study
from ptxfix._ptx.bulk import CLUSTER
from ptxfix._workspace import has_a_fix


def find(tree: Tree) -> Iterator[Finding | Skipped]:
    study, generation, options = Study(tree), tree.generation, tree.options

    def finding(copy: Copy) -> Finding:
        is_open = copy.finding.copy.destination_space == CLUSTER
        wants_kernels = is_open or options.every_cta_copy or has_a_fix(copy.spelled.source)
        read: partial[Reading] = partial(study.reading, copy, wants_kernels=wants_kernels)
        return replace(copy.finding, study=read, calls=tuple(map(finding, copy.uses)))

    for found in sites.find(tree, _rulebook.load(options.rule_dirs).rules):
        if generation != tree.generation:
            study.forget()
            generation = tree.generation
            gc.collect(1)  # what was let go is full of cycles, and the collector does not count syntax trees
        yield found if isinstance(found, Skipped) else finding(found)
