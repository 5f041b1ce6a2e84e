"""Finds the pictures of some tables by their ids."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from nmn_core import cached, stamp
from nmn_core.kit import image_id, picture_path, read_record
from nmn_plugins.datasets.table.picture_cells import picture_in, place_of
from nmn_plugins.datasets.table.picture_index import INDEX_FILE, PictureIndex, write_index
from nmn_plugins.datasets.table.sheet import Row, Sheet
from nmn_schemas import NmnError, normal_word


class Pictures:
    def __init__(self, root: Path, sheets: list[Sheet]) -> None:
        self.root = root
        self._bases = {sheet: self._base_of(sheet) for sheet in sheets}
        self.key = [stamp(sheet.path for sheet in sheets), [(str(sheet), self._bases[sheet]) for sheet in sheets]]
        self._unpacked = cached("table-pictures", self.key, partial(write_index, root=root, bases=self._bases))
        self.index = read_record(self._unpacked / INDEX_FILE, PictureIndex)
        self._sources = {image: source for source, image in self.index.ids.items()}

    def source(self, sheet: Sheet, number: int, row: Row) -> str:
        noted = self.index.sheets[str(sheet)]
        if problem := noted.problems.get(number):
            raise NmnError(problem)
        if source := noted.by_row.get(number):
            return source
        name = str(picture_in(sheet.cell(row, "image")))
        return noted.by_index.get(name) or place_of(name, self.root, self._bases[sheet])

    def image(self, source: str) -> str:
        return self.index.ids.get(source, source)

    def file(self, image: str) -> Path | bytes | None:
        source = self._sources.get(image)
        if source and source in self.index.held:
            return (self._unpacked / source).read_bytes()
        folder, _, name = source.rpartition("/") if source else ("", "", image)
        folders = self._folders(folder)
        found = next(filter(None, (picture_path(each, name) for each in folders)), None)
        return found or self._near_miss(folders, name)

    def _folders(self, written: str) -> list[Path]:
        if not written:
            return [self.root / "images", self.root]
        folders = [self.root / written, self.root / "images" / written]
        if written.lower().endswith("/images") and not any(map(Path.is_dir, folders)):
            return [self.root / "images"]  # The path starts above the data's folder, as photos/images/cup.jpg does.
        return folders

    def _near_miss(self, folders: list[Path], name: str) -> Path | None:
        alike = self._loosely_named.get(_loosely(name), [])
        for path in alike:
            if image_id(path.name) == name and normal_word(str(path.parent)) in map(normal_word, map(str, folders)):
                return path  # Only the case of its suffix differs, or the way in which accents are stored.
        if alike:
            raise NmnError(
                f"{folders[0]} has no picture {name!r}, though there is {alike[0]}. Name the pictures in the table "
                "with their folder, case and suffix, as a spreadsheet drops leading zeros."
            )
        return None

    @cached_property
    def _loosely_named(self) -> dict[str, list[Path]]:
        """The pictures that a name which is not found may have meant."""
        alike = defaultdict(list)
        for path in (path for pattern in ("*.*", "*/*.*", "*/*/*.*") for path in sorted(self.root.glob(pattern))):
            if image_id(path.name) != path.name:
                alike[_loosely(image_id(path.name))].append(path)
        return alike

    def _base_of(self, sheet: Sheet) -> str:
        """Names start from the table's folder, or from one that is named for the table and has its first picture."""
        own = sheet.path.parent.relative_to(self.root)
        named = (folder.as_posix() for folder in (own / "images" / sheet.path.stem, own / sheet.path.stem))
        for base in filter(lambda folder: (self.root / folder).is_dir(), named):
            with suppress(NmnError, StopIteration):
                _, first = next(sheet.rows())
                if isinstance(name := picture_in(sheet.cell(first, "image")), str):
                    place = self.root / place_of(name, self.root, base)
                    if picture_path(place.parent, place.name):
                        return base
        return own.as_posix()


def _loosely(image: str) -> str:
    return image.casefold().lstrip("0")
