"""Encodes the words that come with the package. Run it after any change to the lists:

python -m nmn_plugins.models.open_nmn.encode_words
"""

import tempfile
from pathlib import Path

from nmn_core import Hardware, load_run
from nmn_plugins.extractors.open import OpenSettings
from nmn_plugins.extractors.open.built_in_words import write_built_in_words
from nmn_plugins.extractors.open.extractor import OpenExtractor
from nmn_plugins.extractors.open.word_cache import WordCache
from nmn_plugins.models.open_nmn.geometry import POSITIONS
from nmn_plugins.models.open_nmn.lexicon import ANYTHING
from nmn_plugins.models.open_nmn.word_lists import word_lists


def built_in_words() -> list[str]:
    """The answers of an untrained run, and every word that the lists say something about."""
    words = {*load_run("zero-shot").vocabulary.answers, *ANYTHING, *POSITIONS}
    for _, table in word_lists(None):
        words.update(table, *table.values())
    return sorted(words)


def main() -> None:
    extractor = OpenExtractor(OpenSettings(), Hardware(precision="float32"))
    words = built_in_words()
    with tempfile.TemporaryDirectory() as folder:
        vectors = WordCache(Path(folder) / "words.sqlite", extractor.encode_words, {})(words)
    write_built_in_words(extractor.word_space, words, vectors)


if __name__ == "__main__":
    main()
