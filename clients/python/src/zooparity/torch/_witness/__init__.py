"""Runs an operator, a module or a model again, and measures the results for the judge."""
