"""Prediction, evaluation, blame and comparison."""
