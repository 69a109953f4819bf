"""The persistence actor, the value codec and the backends. Knows rows, and nothing of agents."""
