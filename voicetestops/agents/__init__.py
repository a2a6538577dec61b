"""The agent side of a conversation: one interface, and a module for each way to reach an agent."""
