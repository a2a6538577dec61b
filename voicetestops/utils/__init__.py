"""Domain-independent helpers: files, subprocesses, HTTP clients and URLs."""
