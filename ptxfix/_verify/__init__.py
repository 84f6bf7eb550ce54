"""Compile a change in a scratch copy, prove it again on nvcc's PTX, and say what that showed."""
