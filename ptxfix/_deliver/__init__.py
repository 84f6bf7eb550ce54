"""Where a plan's edits go: into the files, into a patch, or into a commit."""
