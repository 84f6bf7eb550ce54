"""Renderers. Each turns a finished result into text, and decides nothing."""
