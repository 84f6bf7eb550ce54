"""What a project's scripts, templates and JITs may do to its C++, going by their text. None of them is run."""
