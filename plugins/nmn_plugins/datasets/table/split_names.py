"""The split that a cell, a file or a folder names."""

import re
from functools import lru_cache
from pathlib import PurePath

USUAL_SPLITS = ("train", "val", "test")
WHOLE = "questions"  # stands for the split of a table that holds them all
_SPELLINGS = {"training": "train", "validation": "val", "valid": "val", "dev": "val", "testing": "test"}
_HUB_SPELLINGS = {"eval": "test", "evaluation": "test"}  # in the names of files and folders
_SPLIT = re.compile(r"(train|val|test)(dev|mini)?\d*([-_]\w+)*")
SHARD = re.compile(r"(?P<split>.+)-\d{5}-of-(?P<count>\d{5}).*")


@lru_cache(maxsize=1 << 8)
def split_of(text: str) -> str:
    name = "-".join(text.lower().rstrip(". ").split())
    return _SPELLINGS.get(name, name)


def is_split(name: str) -> bool:
    """A slip of the keyboard must not take rows out of training."""
    return bool(_SPLIT.fullmatch(name))


def split_of_table(name: str) -> str:
    """The split of train.csv, train_questions.csv or questions-train.csv."""
    return split_of(re.sub(f"^{WHOLE}[._-]|[ ._-]{WHOLE}$", "", name.lower()))


def split_within(name: str) -> str | None:
    """The one split among the words of a name such as train2014 or MMBench_DEV_EN."""
    words = (_HUB_SPELLINGS.get(word, split_of(word)) for word in re.split(r"[-._ \d]+", name.lower()))
    found = set(words).intersection(USUAL_SPLITS)
    return found.pop() if len(found) == 1 else None


def split_of_hub_file(path: PurePath) -> tuple[str, PurePath]:
    """The split that `datasets` gives the file, and a path that it shares with only the other parts of its table."""
    if path.suffix == ".arrow":
        return split_of(path.parent.name) or WHOLE, path.parent
    if shard := SHARD.fullmatch(path.stem):
        return split_of(shard["split"]), path.with_name(shard["split"])
    for folder in reversed(path.parents):
        if split := split_within(folder.name):
            name = split_of(folder.name)
            return name if re.fullmatch(rf"{split}[-_]\D+", name) else split, folder
    if path.stem == "metadata":
        return WHOLE, PurePath(path.stem)
    return split_within(path.stem) or WHOLE, path.with_name(re.sub(r"\d+", "", path.name))
