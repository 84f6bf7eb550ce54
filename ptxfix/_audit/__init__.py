"""Find the kernels that make the bulk-copy call, in code that is compiled already."""
