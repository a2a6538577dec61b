"""Reads, aligns, redacts and writes transcripts of recorded calls, and infers lead summaries from them."""
