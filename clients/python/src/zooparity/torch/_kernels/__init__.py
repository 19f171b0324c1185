"""Judges people's own kernels against references in plain PyTorch."""
