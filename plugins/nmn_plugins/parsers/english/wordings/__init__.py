"""Questions in many wordings, with their programs, for the `english` parser to learn from."""
