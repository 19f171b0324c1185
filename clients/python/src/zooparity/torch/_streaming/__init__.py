"""Judges a large step window by window while it runs, where its tensors are."""
