"""Audits the work of `torch.compile`: each kernel, and each graph against the user's program."""
