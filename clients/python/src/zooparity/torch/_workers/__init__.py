"""Runs each side in a process of its own, so that a crash or a hang can be placed."""
