"""Front ends: each finds the bulk copies of one language and lowers their operands to the IR."""
