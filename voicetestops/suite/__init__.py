"""The model of a suite file, and the loader that reports each error with its file and line."""
