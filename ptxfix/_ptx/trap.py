"""The run-time check that stands in for a proof."""

from collections.abc import Callable

from ptxfix._ptx.bulk import BulkCopy


def trap_check(copy: BulkCopy, bits_of: Callable[[str], int], percent: str = "%") -> list[str]:
    """Lines of PTX, to stand before the copy, that trap unless both addresses are the running CTA's.

    `bits_of` gives a register's width. Inline asm spells `percent` as `%%`.
    """
    guard = f"@{copy.instruction.predicate} " if copy.instruction.predicate else ""
    lines = [
        "{ .reg .pred ptxfix_peer; .reg .u32 ptxfix_own, ptxfix_rank;",
        f"  mov.u32 ptxfix_own, {percent}cluster_ctarank;",
    ]
    for address in (copy.destination or "", copy.barrier or ""):
        base, _, displacement = (part.strip() for part in address.partition("+"))
        lines.append(f"  {'cvt.u32.u64' if bits_of(base) == 64 else 'mov.u32'} ptxfix_rank, {base};")
        if displacement:
            lines.append(f"  add.u32 ptxfix_rank, ptxfix_rank, {displacement};")
        lines += [
            "  mov.pred ptxfix_peer, 0;" if guard else "",
            f"  {guard}getctarank.shared::cluster.u32 ptxfix_rank, ptxfix_rank;",
            f"  {guard}setp.ne.u32 ptxfix_peer, ptxfix_rank, ptxfix_own;",
            "  @ptxfix_peer trap;",
        ]
    return [*filter(None, lines), "}"]
