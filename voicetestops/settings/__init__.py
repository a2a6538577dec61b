"""Flags and variables. `options` has one group for each layer, and `model` joins them for the front ends."""
