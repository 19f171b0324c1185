"""Writes a finding in compiled code as the smallest graph that still fails."""
