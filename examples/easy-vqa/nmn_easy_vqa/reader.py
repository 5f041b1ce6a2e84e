from pathlib import Path

import easy_vqa

from nmn_core import Dataset, RegionFiles, cached, code_stamp, find_picture, stamp, write_regions
from nmn_easy_vqa.programs import program_for
from nmn_easy_vqa.regions import EXTRACTOR, find_regions
from nmn_schemas import Example, NmnError

DATA = Path(easy_vqa.__file__).parent / "data"
QUESTIONS = {"train": easy_vqa.get_train_questions, "test": easy_vqa.get_test_questions}


class EasyVqa(Dataset):
    """Both splits number their pictures from 0, so an image's id holds its split: `test-17`."""

    def splits(self):
        return list(QUESTIONS)

    def files(self, split):
        return [DATA / split / "questions.json"]

    def examples(self, split):
        for number, (question, answer, image) in enumerate(zip(*QUESTIONS[split](), strict=True)):
            try:
                yield Example(f"{split}-q{number}", f"{split}-{image}", question, program_for(question), answer)
            except NmnError as error:
                self.problem(self.files(split)[0], f"question {number}", error)

    def picture(self, image):
        split, _, number = image.partition("-")
        return find_picture(DATA / split / "images", number) if split in QUESTIONS else None

    def regions(self, splits):
        return RegionFiles([self.options.regions] if self.options.regions else list(map(self._region_file, splits)))

    def _region_file(self, split):
        def write(path):
            images = [f"{split}-{file.stem}" for file in sorted((DATA / split / "images").glob("*.png"))]
            write_regions(path, EXTRACTOR, ((image, find_regions(self.picture(image))) for image in images))

        return cached("easy-vqa.h5", [stamp(self.files(split)), code_stamp(find_regions)], write)
