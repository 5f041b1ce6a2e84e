"""The settings of the commands that only read data. Checking them needs no torch."""

from nmn_core.base.registry import registry
from nmn_core.base.settings import Flat, build_config, normal_key, refuse_unused
from nmn_core.data.data import find_dataset

_OF_DATA = ("data", "dataset", "regions", "modules", "train_splits", "report_split", "extractor", "device")


def refuse_unless_of_data(request: Flat) -> None:
    config = build_config(request)
    dataset = find_dataset(config)
    own = {dataset.name.lower(), *map(str.lower, registry().modules(config.modules)), *_OF_DATA}
    stray = [key for key in map(normal_key, request) if key.partition(".")[0].lower() not in own]
    refuse_unused(dict.fromkeys(stray, f"this command only reads the dataset {dataset.name!r}"))
