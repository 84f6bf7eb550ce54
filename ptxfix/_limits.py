"""Bounds on the work that one input can cause. Each lies above anything seen in real code."""

FILE_BYTES = 32 * 2**20
NESTING = 256
MACRO_TOKENS = 500_000
FUNCTION_VARIANTS = 32
TRACE_STEPS = 2_000_000
