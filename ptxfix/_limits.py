"""Bounds on the work that one input can cause. Only machine-written code has been seen to reach one."""

FILE_BYTES = 32 * 2**20
NESTING = 256
MACRO_TOKENS = 500_000
FUNCTION_VARIANTS = 32
TRACE_STEPS = 2_000_000
LARGE_FILE_BYTES = 256 * 2**10
BULK_BYTES = 8 * 2**20  # of the large, vendored and generated files that hold a copy
