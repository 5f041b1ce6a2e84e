"""Traces of single questions, and their pages and figures."""
