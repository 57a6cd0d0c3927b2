"""Scoring output: the manifest, the planner, and a writer for each kind of output."""
