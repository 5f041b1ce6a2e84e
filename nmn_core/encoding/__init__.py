"""From pictures, regions and words to what a model reads."""
