"""The proof: from the IR to verdicts. It never sees a syntax node."""
