"""Bounds on the work that one input can cause. Only machine-written code has been seen to reach one."""

FILE_BYTES = 32 * 2**20
NESTING = 256
MACRO_TOKENS = 500_000
FUNCTION_VARIANTS = 32
TRACE_STEPS = 10_000_000
NEIGHBOUR_BYTES = 1_500_000  # how much code is searched for a call that names nothing
EXEMPT_BYTES = 8 * 2**20  # of the vendored and generated files that hold a copy
PARSED_TOKENS = 450_000  # that are in memory at once
HELD_TOKENS = 150_000  # past this, parsed code is let go before the next file's copies are judged
