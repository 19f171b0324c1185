"""Records code where it runs: in the user's own process, with no copy of a model."""
