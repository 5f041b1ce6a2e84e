"""Finds the files of a VQA release by their published names."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nmn_plugins.datasets.vqa import QUESTION_FILES
from nmn_schemas import NmnError

# Abstract scenes of 2017 are left out: they reuse the image ids of 2015 for other pictures.
_QUESTIONS = re.compile(
    r"(?P<version>v2_)?OpenEnded_(?P<source>mscoco|abstract_v002)_(?P<split>[a-z-]+)(?P<year>201[45])_questions\.json"
)


@dataclass
class SplitFiles:
    root: Path
    questions: Path
    annotations_name: str
    image_prefix: str  # such as COCO_val2014_
    picture_set: str  # such as val2014

    @cached_property
    def annotations(self) -> Path | None:
        """The test splits have none."""
        patterns = (self.annotations_name, f"*[Aa]nnotations*/{self.annotations_name}")
        found = [path for pattern in patterns for path in sorted(self.root.glob(pattern))]
        if not found and not self.picture_set.startswith("test"):
            raise NmnError(f"{self.root} lacks {self.annotations_name}. Download it from visualqa.org and unpack it.")
        return next(iter(found), None)

    @cached_property
    def picture_folders(self) -> list[Path]:
        patterns = (f"*{self.picture_set}/", f"*/{self.picture_set}/", f"[Ii]mages/*/{self.picture_set}/", "[Ii]mages/")
        return [folder for pattern in patterns for folder in sorted(self.root.glob(pattern))]


def find_splits(root: Path, chosen: str | None) -> dict[str, SplitFiles]:
    releases: dict[str, dict[str, SplitFiles]] = {}
    for path in (path for pattern in QUESTION_FILES for path in sorted(root.glob(pattern))):
        if name := _QUESTIONS.fullmatch(path.name):
            release = "abstract" if name["source"] != "mscoco" else "v2" if name["version"] else "v1"
            releases.setdefault(release, {}).setdefault(name["split"].replace("-", ""), _split_files(root, path, name))
    present = " and ".join(sorted(releases))
    if not releases:
        raise NmnError(
            f"{root} has no questions of VQA v1 or v2. Keep their published names, "
            "such as v2_OpenEnded_mscoco_val2014_questions.json."
        )
    if chosen is None and len(releases) > 1:
        raise NmnError(f"{root} has the VQA releases {present}. Choose one, as in --set vqa.release={max(releases)}.")
    if chosen is not None and chosen not in releases:
        raise NmnError(f"{root} has VQA {present}, and not {chosen}. Download it, or change vqa.release.")
    return releases[chosen or present]


def _split_files(root: Path, questions: Path, name: re.Match[str]) -> SplitFiles:
    picture_set = name["split"].removesuffix("-dev") + name["year"]  # test-dev asks about a part of test's pictures.
    collection = "COCO" if name["source"] == "mscoco" else name["source"]
    annotations = questions.name.replace("OpenEnded_", "").replace("_questions", "_annotations")
    return SplitFiles(root, questions, annotations, f"{collection}_{picture_set}_", picture_set)
