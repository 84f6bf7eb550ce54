"""The rules in `rules/*.toml`, and a user's own: loaded, checked and matched."""

from ptxfix._rulebook.loading import load
from ptxfix._rulebook.rule import Action, Predicate, Rule, Rulebook

__all__ = ["Action", "Predicate", "Rule", "Rulebook", "load"]
