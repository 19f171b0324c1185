"""Runs a model or a module again with nothing recorded, and measures it for the judge."""
