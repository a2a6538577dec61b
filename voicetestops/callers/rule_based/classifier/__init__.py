"""A linear model that reviews what the rules make of a reply. `scripts/train_caller.py` fits its weights."""
