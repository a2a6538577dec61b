"""The checks that a suite can list, their registry, and the judges of `semantic_judge`."""
