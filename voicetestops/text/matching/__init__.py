"""Finds phrases and patterns in ASR transcripts, independently of the speech recognizer's spelling."""
