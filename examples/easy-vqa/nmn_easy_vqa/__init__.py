"""easy-VQA: one coloured shape per picture. Its package ships the data, so `--data easy-vqa` needs no folder."""

from nmn_core import hookimpl
from nmn_schemas import DatasetSpec, ModuleSpec

nmn_interface = 1


def negate(scene, truth):
    return not truth


@hookimpl
def nmn_register(register):
    register(
        DatasetSpec(
            name="easy-vqa",
            summary="Templated questions about one coloured shape.",
            reader="nmn_easy_vqa.reader:EasyVqa",
            modules=("attention", "boolean", "answer", "Negate"),
            encoders={"lxmert": "local", "fasttext": "local"},
        ),
        # Four questions in ten are negated, and no built-in module says "not".
        ModuleSpec(
            name="Negate",
            summary="Whether the input is false.",
            inputs=("boolean",),
            output="boolean",
            phrase="is no the answer to: {0}",
            symbolic=negate,
            neural="nmn_easy_vqa.neural:Negate",
        ),
    )
