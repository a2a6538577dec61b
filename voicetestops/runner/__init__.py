"""Runs suites: the conversation loop, evaluation, baselines, the gate and shards."""
