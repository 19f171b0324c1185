"""All that relies on the private names of `torch.compile`. The linter bans them elsewhere."""
