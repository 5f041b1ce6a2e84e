"""The interface, grammar, training and scoring of parsers."""
