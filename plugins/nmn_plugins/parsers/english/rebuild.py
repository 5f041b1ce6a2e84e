"""Trains the `english` parser, and packs it into the package: `python -m nmn_plugins.parsers.english.rebuild GQA`."""

import json
import platform
import shutil
import sys
from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from nmn_core import Hardware, evaluate_parser, load_data, load_parser, train_parser
from nmn_core.kit import Pretrained, fit_encoder, read_record, write_text
from nmn_plugins.parsers.english.encoder import as_bytes
from nmn_plugins.parsers.generator.candidates import KNOWN_ARGUMENTS, KnownArguments
from nmn_schemas import NmnError, RunConfig

SHIPPED = Path(__file__).parent / "trained"
INPUTS = "inputs.json"  # what the weights depend on, beyond the settings in parser.json
LIBRARIES = ("torch", "numpy", "tokenizers", "transformers")
RECIPE = {
    "wordings.questions": 222_000,
    "wordings.demo_questions": 8_000,
    "wordings.seed": 0,
    "seed": 0,
    "epochs": 1,
    "heldout": 0.005,
}
SECOND_STAGE = {"questions": 45_000, "demo_questions": 18_000, "seed": 1, "steps": 700, "learning_rate": 3e-4}


def train_further(trained: Path, out: Path, stage: dict[str, Any] = SECOND_STAGE) -> Path:
    """Writes a copy of the parser that has also learned from the wordings of the second stage."""
    parser = load_parser(shutil.copytree(trained, out, dirs_exist_ok=True))
    config = parser.blueprint.config
    wordings = config.settings["wordings"] | {"second_stage": True}
    wordings |= {key: stage[key] for key in ("questions", "demo_questions", "seed")}
    questions = load_data("wordings", {f"wordings.{key}": value for key, value in wordings.items()}).questions("train")
    examples = sorted(parser.blueprint.examples(questions, range(len(questions))), key=lambda each: len(each.question))

    def loss() -> torch.Tensor:
        """Of questions of like length, so that little of the batch is padding."""
        first = int(torch.randint(len(examples), ()))
        return parser.loss(examples[first : first + config.batch_size])

    torch.manual_seed(stage["seed"])
    fit_encoder(out, parser, loss, stage["steps"], stage["learning_rate"], parser.hardware)
    save_file(parser.state_dict(), parser.folder.weights)
    write_text(parser.folder.report, json.dumps(evaluate_parser(out, config.data), indent=1))
    return out


def pack(trained: Path, out: Path) -> None:
    """Copies what a parser needs to run and be scored, with small weights and without the paths of its data."""
    source = load_parser(trained).folder
    shutil.copytree(source.own, out / source.own.name, dirs_exist_ok=True)
    for path in (source.texts, source.unsaid, source.report):
        shutil.copyfile(path, out / path.name)
    _forget_invented_words(out / source.own.name / KNOWN_ARGUMENTS)
    # A fingerprint of each question would take 4 MB, and `texts` already tells which were seen.
    images = json.loads(source.images.read_bytes())
    write_text(out / source.images.name, json.dumps({key: images[key] for key in ("trained", "heldout")}))
    record = source.read_record()
    record.config.settings["wordings"]["gqa"] = []
    write_text(out / source.record.name, record.model_dump_json(indent=1))
    save_file(_shrunk(load_file(source.weights)), out / source.weights.name)
    write_text(out / INPUTS, json.dumps(_inputs(record.config), indent=1))


def _inputs(config: RunConfig) -> dict[str, object]:
    """It describes this process, which has just done the training."""
    hardware = Hardware(config.device, config.precision)
    return {
        "encoder_fingerprint": Pretrained(str(config.encoder)).fingerprint,
        "device": hardware.device.type,
        "precision": hardware.precision,
        "threads": torch.get_num_threads(),
        "second_stage": SECOND_STAGE,
        "versions": {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
    }


def _forget_invented_words(path: Path) -> None:
    """Nearly all the arguments that training saw once are invented, and it treated them as unknown."""
    arguments = read_record(path, KnownArguments)
    arguments.known = {word: counts for word, counts in arguments.known.items() if sum(counts.values()) > 1}
    write_text(path, arguments.model_dump_json())


def _shrunk(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Matrices with a `RowScale` become bytes, and the rest half precision. Loading widens both again."""
    small = {name: tensor.half() if tensor.is_floating_point() else tensor for name, tensor in weights.items()}
    for name in weights:
        if name.endswith(".original"):
            scale = name.removesuffix("original") + "0.scale"
            small[name], small[scale] = as_bytes(weights[name] * weights[scale])
    return small


def learns_as_shipped(settings: dict[str, Any]) -> bool:
    """Whether these settings give the shipped parser's questions and programs, in the same order."""
    shipped = load_parser(SHIPPED).folder.read_record()
    return load_data("wordings", settings).questions("train").digest == shipped.training_questions


def main() -> None:
    arguments = ArgumentParser(description="Trains the english parser, and packs it into the package.")
    arguments.add_argument("gqa", nargs="+", help="Folders with GQA's val_balanced_questions.json.")
    arguments.add_argument("--work", default="runs/english", help="Where training is kept, and resumed from.")
    arguments.add_argument("--out", type=Path, default=SHIPPED, help="By default the package's own copy.")
    arguments.add_argument(
        "--all-gqa", action="store_true", help="Uses all their val questions, and not the shipped 843."
    )
    given = arguments.parse_args()
    settings = RECIPE | {"wordings.gqa": given.gqa, "wordings.gqa_as_shipped": not given.all_gqa}
    try:
        same = learns_as_shipped(settings)
        print(f"The training questions {'are' if same else 'are NOT'} those of the shipped parser.")
        trained = train_parser(given.work, resume=True, settings=settings, parser="english", data="wordings")
        pack(train_further(trained, trained.with_name(f"{trained.name}-second-stage")), given.out)
    except NmnError as error:
        sys.exit(str(error))
    print(f"The parser is in {given.out}.")


if __name__ == "__main__":
    main()
