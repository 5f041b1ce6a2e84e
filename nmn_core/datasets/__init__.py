"""Opening datasets, and their questions, scenes and regions."""
