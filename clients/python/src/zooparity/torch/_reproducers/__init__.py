"""Writes a finding as one Python script that needs only PyTorch."""
