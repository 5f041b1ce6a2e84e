"""What the datasets for users' own data share: the folder `images/` and the file `regions.h5`."""

from PIL import Image

from nmn_core import Dataset, RegionFiles, RegionSource, find_picture
from nmn_core.kit import JsonlLayout


class OwnData(Dataset):
    @property
    def layout(self) -> JsonlLayout:
        return JsonlLayout(self.root)

    def regions(self, splits: list[str]) -> RegionSource | None:
        path = self.options.regions or self.layout.regions
        return RegionFiles([path]) if path.exists() else None

    def picture(self, image: str) -> Image.Image | None:
        return find_picture(self.layout.pictures, image)
