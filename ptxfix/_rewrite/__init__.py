"""From verdicts to byte edits."""
