"""PTX text, read into instructions."""
