"""Judges that decide `semantic_judge` checks, and their calibration."""
