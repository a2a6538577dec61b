"""Reads stored reports, and renders a `Report` for the console and as files."""
