"""The caller side of a conversation."""
