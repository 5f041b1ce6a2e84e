"""GQA (Hudson and Manning, 2019), as its download unpacks."""

from nmn_core import Register, hookimpl
from nmn_schemas import DatasetSpec, RegionFormatSpec

nmn_interface = 1
_MARKS = ("*_balanced_questions.json", "*_all_questions.json", "*_sceneGraphs.json", "ood_*_*.json")


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        RegionFormatSpec(
            name="tsv",
            summary="The tables of region features that LXMERT and bottom-up-attention publish.",
            suffix=".tsv",
            reader=f"{__name__}.regions:in_tables",
        ),
        DatasetSpec(
            name="gqa",
            summary="GQA's questions, scene graphs and region features, as downloaded.",
            reader=f"{__name__}.reader:Gqa",
            files=tuple(folder + mark for folder in ("", "questions*/", "sceneGraphs/") for mark in _MARKS),
            train_splits=("train", "val"),
            report_splits=("testdev",),
            noisy=True,
            presets={"paper": {"report_split": "testdev-all"}},
        ),
    )
