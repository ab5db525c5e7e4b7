"""Testing any agent, from its declarations alone."""
