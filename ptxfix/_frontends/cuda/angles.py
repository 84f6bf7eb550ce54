"""Template arguments, which the grammar takes for comparisons wherever it can."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from ptxfix._frontends.cuda.tokens import DEPTH_CHANGE, Token

ANGLE_CHANGE = {"<": 1, ">": -1, ">>": -2}
_LOOSER_THAN_ANGLES = frozenset({"&&", "||", "?"})
_MISLEADING = _LOOSER_THAN_ANGLES | {">=", "<="}
_LONGEST = 512


def template_arguments(texts: Sequence[str], opening: int) -> tuple[list[int], set[int]] | None:
    """Where the `<`, each comma and the `>` stand, if one closes it; and the misleading operators between them."""
    bounds, operators = [opening], set[int]()
    angles, brackets = 1, 0
    for at in range(opening + 1, min(len(texts), opening + _LONGEST)):
        text = texts[at]
        brackets += DEPTH_CHANGE.get(text, 0)
        if brackets < 0 or text == ";":
            break
        angles += 0 if brackets else ANGLE_CHANGE.get(text, 0)
        if angles <= 0:
            return [*bounds, at], operators
        if angles == 1 and not brackets and text == ",":
            bounds.append(at)
        elif angles == 1 and not brackets and text in _MISLEADING and texts[at + 1] not in (",", ">", ">>", "..."):
            operators.add(at)
    return None


def with_plain_arguments(tokens: list[Token], is_template: Callable[[str], bool]) -> list[Token]:
    """`f<N >= 2>(x)` as `f<(N >= 2)>(x)`."""
    texts, added = [*(token.text for token in tokens), ""], list[tuple[int, str]]()
    for opening in [at for at, text in enumerate(texts) if text == "<" and texts[at - 1].isidentifier()]:
        bounds, operators = template_arguments(texts, opening) or ([], set())
        if operators and _is_template_id(texts, bounds, operators, is_template):
            for start, end in pairwise(bounds):
                added += [(start + 1, "("), (end, ")")] * any(start < each < end for each in operators)
    result = list(tokens)
    for at, text in sorted(added, reverse=True):
        result.insert(at, tokens[at].respelled(text))
    return result


def _is_template_id(
    texts: Sequence[str], bounds: list[int], operators: set[int], is_template: Callable[[str], bool]
) -> bool:
    name, following = texts[bounds[0] - 1], texts[bounds[-1] + 1]
    if name == "template":
        return False
    if texts[bounds[0] - 2] == "template" or following == "::" or name.endswith("_t"):
        return texts[bounds[0] - 2] in ("template", "::") or is_template(name)
    is_chain_of_tests = any(texts[each] in _LOOSER_THAN_ANGLES for each in operators)
    return (following in ("(", "{") or not is_chain_of_tests) and is_template(name)


def calls_member_template(texts: Sequence[str], name: int, opening: int) -> bool:
    """`a.f<2>(x)`, which needs `template` before the name to parse as a call."""
    is_spelled_out = texts[name - 1] == "template"
    if texts[opening] != "<" or texts[name - 1 - is_spelled_out] not in (".", "->"):
        return False
    bounds, operators = template_arguments(texts, opening) or ([], set())
    return bool(bounds) and texts[bounds[-1] + 1] == "(" and (is_spelled_out or not operators)
