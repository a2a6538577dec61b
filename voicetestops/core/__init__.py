"""Plain data types, errors, messages and the registry class that every layer shares."""
