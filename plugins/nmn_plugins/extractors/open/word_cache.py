"""Word vectors on disk. SigLIP pads every text to 64 tokens, so a list of words takes longer than many pictures."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from nmn_core.kit import say, track

WORDS_AT_ONCE = 16
ANNOUNCED_WORDS = 100
PATIENCE = 600  # seconds to wait for another process that is writing


class WordCache:
    def __init__(self, path: Path, encode: Callable[[list[str]], np.ndarray], known: dict[str, np.ndarray]) -> None:
        self.path = path
        self.encode = encode
        self._vectors = known

    def __call__(self, words: list[str]) -> np.ndarray:
        """(words, size) in float32."""
        if wanted := [word for word in dict.fromkeys(words) if word not in self._vectors]:
            with closing(sqlite3.connect(self.path, timeout=PATIENCE)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS words (word TEXT PRIMARY KEY, vector BLOB)")
                self._read(database, wanted)
                if missing := [word for word in wanted if word not in self._vectors]:
                    self._write(database, missing)
                    self._read(database, missing)
        return np.stack([self._vectors[word] for word in words])

    def _read(self, database: sqlite3.Connection, words: list[str]) -> None:
        for word in words:
            if row := database.execute("SELECT vector FROM words WHERE word = ?", [word]).fetchone():
                self._vectors[word] = np.frombuffer(row[0], np.float32)

    def _write(self, database: sqlite3.Connection, words: list[str]) -> None:
        """Each batch is kept at once, so an interrupted first use goes on where it stopped."""
        if len(words) >= ANNOUNCED_WORDS:
            say(f"Encoding {len(words):,} words, once")
        firsts = range(0, len(words), WORDS_AT_ONCE)
        for first in track(firsts, "Encoding words", len(firsts)) if len(firsts) > 1 else firsts:
            batch = words[first : first + WORDS_AT_ONCE]
            rows = [(word, vector.tobytes()) for word, vector in zip(batch, self.encode(batch), strict=True)]
            with database:
                database.executemany("INSERT OR IGNORE INTO words VALUES (?, ?)", rows)
