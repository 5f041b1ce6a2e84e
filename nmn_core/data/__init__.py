"""Datasets, with their questions, scenes, regions and ontology."""
