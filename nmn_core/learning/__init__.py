"""Training a run, or a table of runs."""
