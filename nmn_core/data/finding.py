"""Which dataset plugin reads a folder, and where that is."""

import os
from pathlib import Path

from nmn_core.base.registry import registry
from nmn_schemas import DatasetSpec, NmnError, RunConfig


def find_dataset(config: RunConfig) -> DatasetSpec:
    named = registry().find(DatasetSpec, config.data)
    if named and not named.files and config.dataset in (None, named.name):
        return named
    root = Path(config.data).expanduser()
    if named and not named.files and not root.is_dir():
        raise NmnError(
            f"{named.name} is a dataset of its own, which {config.dataset} cannot read. Leave out --dataset."
        )
    specs = registry().all(DatasetSpec)
    if not root.is_dir():
        built_in = ", ".join(name for name, spec in specs.items() if not spec.files)
        raise NmnError(f"{root} is not a folder. Give --data a dataset's unpacked folder, or one of: {built_in}.")
    if config.dataset:
        chosen = registry().get(DatasetSpec, config.dataset)
        if not chosen.files:
            raise NmnError(
                f"The dataset {chosen.name} reads no folder, so it cannot read {root}. Use --data {chosen.name}."
            )
        return chosen

    def claiming(fallback: bool) -> list[DatasetSpec]:
        ranked = (spec for spec in specs.values() if spec.fallback == fallback)
        return [spec for spec in ranked if any(any(root.glob(pattern)) for pattern in spec.files)]

    claims = claiming(fallback=False) or claiming(fallback=True)
    if len(claims) > 1:
        raise NmnError(
            f"{root} fits the datasets {' and '.join(spec.name for spec in claims)}. Pick one with --dataset."
        )
    if not claims:
        expected = "; ".join(f"{spec.name} has {spec.files[0]}" for spec in specs.values() if spec.files)
        raise NmnError(
            f"{root} holds no dataset that a plugin knows ({expected}). Point --data at the folder with those."
        )
    return claims[0]


def location_of(config: RunConfig) -> str:
    """A folder's whole path, or the name of a dataset that needs none."""
    spec = find_dataset(config)
    return os.path.abspath(Path(config.data).expanduser()) if spec.files else spec.name  # noqa: PTH100


def with_data(config: RunConfig, data: str | Path | None, dataset: str | None) -> RunConfig:
    """A stored configuration, pointed at other data. Its choice of splits and regions holds for its own data alone."""
    named = dataset and registry().get(DatasetSpec, dataset).name
    own_folder = data is None or config.data in (str(data), os.path.abspath(Path(data).expanduser()))  # noqa: PTH100
    if own_folder and named in (None, config.dataset):
        return config
    other = {
        "data": str(data or config.data),
        "dataset": named,
        "regions": None,
        "train_splits": (),
        "report_split": None,
    }
    moved = config.model_copy(update=other)
    return moved.model_copy(update={"dataset": find_dataset(moved).name})
