"""Compiled code, read without a toolkit: ELF files, cubins, fatbins and static libraries."""
