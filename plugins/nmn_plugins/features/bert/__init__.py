"""BERT for the words, and the detector's own features for the regions."""

from nmn_core import Register, hookimpl
from nmn_plugins.features.bert.settings import CompactTransformer
from nmn_schemas import FeatureSpec

nmn_interface = 1


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        FeatureSpec(
            name="bert",
            summary="Contextual word vectors from BERT, with the detector's region features.",
            encoder=f"{__name__}.encoder:Bert",
            published="google-bert/bert-base-uncased",
            settings=CompactTransformer,
            check_settings={"bert.steps": 3},
        )
    )
