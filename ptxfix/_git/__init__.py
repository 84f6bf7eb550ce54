"""All that talks to git. Only `repository` and `remote` import GitPython, which is slow to load."""
