"""LXMERT: words and regions encoded together."""

from nmn_core import Register, hookimpl
from nmn_plugins.features.bert.settings import CompactTransformer
from nmn_schemas import FeatureSpec

nmn_interface = 1
PUBLISHED = "unc-nlp/lxmert-base-uncased"


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        FeatureSpec(
            name="lxmert",
            summary="Cross-modal word and region vectors from LXMERT.",
            encoder=f"{__name__}.encoder:Lxmert",
            published=PUBLISHED,
            cross_modal=True,
            extractor="lxmert-tsv",
            extractor_download="vg_gqa_obj36.tsv and gqa_testdev_obj36.tsv, as the LXMERT repository describes",
            seen={"gqa": ("train", "val")},
            settings=CompactTransformer,
            check_settings={"lxmert.steps": 3},
        )
    )
