"""Live calls (turn-taking and endpointing), and the pure analysis of their recordings."""
