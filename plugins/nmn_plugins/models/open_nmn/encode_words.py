"""Encodes the listed words that the extractor does not bring. Run it after any change to the lists:

python -m nmn_plugins.models.open_nmn.encode_words
"""

from nmn_core import Hardware
from nmn_plugins.extractors.open import OpenSettings
from nmn_plugins.extractors.open.built_in_words import read_built_in_words
from nmn_plugins.extractors.open.extractor import OpenExtractor
from nmn_plugins.models.open_nmn.built_in_vectors import write_vectors
from nmn_plugins.models.open_nmn.geometry import POSITIONS
from nmn_plugins.models.open_nmn.lexicon import ANYTHING
from nmn_plugins.models.open_nmn.word_lists import word_lists


def built_in_words() -> list[str]:
    """Every word that the lists say something about."""
    words = {*ANYTHING, *POSITIONS}
    for _, table in word_lists(None):
        words.update(table, *table.values())
    return sorted(words)


def main() -> None:
    extractor = OpenExtractor(OpenSettings(), Hardware(precision="float32"))
    brought = read_built_in_words(extractor.word_space)
    words = [word for word in built_in_words() if word not in brought]
    write_vectors(extractor.word_space, words, extractor.words(words))


if __name__ == "__main__":
    main()
