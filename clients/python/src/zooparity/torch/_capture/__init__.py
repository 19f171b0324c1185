"""Records the operators of a step as PyTorch dispatches them, and writes them into a trace."""
