"""One loop for models and parsers, resuming, and tables of runs."""
