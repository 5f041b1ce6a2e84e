"""One pass over some tables, which gives each picture one id and unpacks those that the tables hold.

A picture's source is its place in the folder, or the digest of its bytes. Its id is its name without folder and suffix,
unless another picture has that name too. Unpacking is needed because neither Parquet nor TSV can jump to a row.
"""

import hashlib
from collections import Counter
from pathlib import Path

from pydantic import BaseModel

from nmn_core.kit import image_id, track
from nmn_plugins.datasets.table.cells import value_of
from nmn_plugins.datasets.table.picture_cells import Held, picture_in, place_of
from nmn_plugins.datasets.table.sheet import Row, Sheet
from nmn_schemas import NmnError

INDEX_FILE = "index.json"
DIGEST_LENGTH = 16


class SheetPictures(BaseModel):
    """What a sheet's rows tell only when they are read with their pictures."""

    by_row: dict[int, str] = {}  # sources
    by_index: dict[str, str] = {}  # sources. VLMEvalKit holds a picture once, and its other rows give that row's index.
    problems: dict[int, str] = {}  # by row


class PictureIndex(BaseModel):
    ids: dict[str, str] = {}  # by source, for all but the pictures that are directly in images/
    held: set[str] = set()  # the sources that are digests
    sheets: dict[str, SheetPictures] = {}


def write_index(folder: Path, root: Path, bases: dict[Sheet, str]) -> None:
    """`bases` has each sheet with the folder that its names start from."""
    folder.mkdir()
    indexer = _Indexer(folder, root)
    sheets = {str(sheet): indexer.read(sheet, base) for sheet, base in bases.items()}
    index = PictureIndex(ids=indexer.ids(), held=indexer.held, sheets=sheets)
    (folder / INDEX_FILE).write_text(index.model_dump_json(), encoding="utf-8")


class _Indexer:
    def __init__(self, folder: Path, root: Path) -> None:
        self.folder = folder
        self.root = root
        self.names: dict[str, str] = {}  # by source
        self.held: set[str] = set()

    def read(self, sheet: Sheet, base: str) -> SheetPictures:
        noted = SheetPictures()
        places: dict[str, str] = {}  # by the name in the cell
        for number, row in track(sheet.rows_with_pictures(), f"Finding the pictures of {sheet.path.name}"):
            try:
                picture = picture_in(cell := sheet.cell(row, "image"))
                if isinstance(picture, Held):
                    noted.by_row[number] = source = self._unpack(picture, sheet, row)
                    noted.by_index[value_of(sheet.cell(row, "index"))] = source
                else:
                    places[picture] = place_of(picture, self.root, base)
                    if not isinstance(cell, str):
                        noted.by_row[number] = places[picture]
            except NmnError as error:
                noted.problems[number] = str(error)
        self.names |= {place: place.rpartition("/")[2] for name, place in places.items() if name not in noted.by_index}
        return noted

    def _unpack(self, picture: Held, sheet: Sheet, row: Row) -> str:
        source = hashlib.sha256(picture.content).hexdigest()[:DIGEST_LENGTH]
        if source not in self.held:
            self.names[source] = image_id(value_of(sheet.cell(row, "image name")) or picture.name) or source
            self.held.add(source)
            (self.folder / source).write_bytes(picture.content)
        return source

    def ids(self) -> dict[str, str]:
        namesakes = Counter(self.names.values())
        return {
            source: name if namesakes[name] == 1 else source
            for source, name in self.names.items()
            if source != name or source in self.held
        }
