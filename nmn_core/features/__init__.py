"""Frozen encoders and extractors, and the stores of their outputs."""
