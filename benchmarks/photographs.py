"""What a photograph and a question cost `zero-shot`, beside BLIP through transformers."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from PIL import Image
from timing import rates
from tokenizers import Tokenizer, models
from typer import Option

from nmn_core import Hardware, load_run
from nmn_core.kit import Pretrained, print_table, quiet_transformers
from nmn_plugins.extractors.open import FORMER_DEFAULTS, OpenSettings
from nmn_plugins.extractors.open.extractor import OpenExtractor

PHOTO = Path(__file__).parents[1] / "docs" / "photo.jpg"
SIZES = [(640, 427), (640, 480), (427, 640), (500, 375)]  # common among COCO's and GQA's photographs
QUESTION = "What color is the cup?"
QUESTION_WITH_A_NEW_WORD = "Is there a teaspoon?"
FULL_SETTINGS = {"tiles": 6, **FORMER_DEFAULTS}
BLIP = "Salesforce/blip-vqa-base"
ASK_BLIP = """
import sys
from PIL import Image
from transformers import BlipForQuestionAnswering, BlipProcessor

folder, photo, question, device = sys.argv[1:]
processor = BlipProcessor.from_pretrained(folder)
model = BlipForQuestionAnswering.from_pretrained(folder).to(device)
inputs = processor(Image.open(photo).convert("RGB"), question, return_tensors="pt").to(device)
print(processor.decode(model.generate(**inputs, max_new_tokens=10)[0], skip_special_tokens=True))
"""
Case = Callable[[], int]
transformers = quiet_transformers()


class Blip:
    """In the extractor's precision, and with a photograph's states kept for further questions."""

    def __init__(self, model: Any, hardware: Hardware) -> None:
        self.model = model.to(hardware.device, hardware.dtype).eval()
        self.image_processor = transformers.BlipImageProcessor()

    @torch.no_grad()
    def see(self, pictures: list[Image.Image]) -> torch.Tensor:
        pixels = self.image_processor(pictures, return_tensors="pt").pixel_values
        return self.model.vision_model(pixels.to(self.model.device, self.model.dtype))[0]

    @torch.no_grad()
    def answer(self, seen: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        model = self.model
        question = model.text_encoder(tokens.to(model.device), encoder_hidden_states=seen)[0]
        return model.text_decoder.generate(
            torch.tensor([[model.decoder_start_token_id]], device=model.device),
            eos_token_id=model.config.text_config.sep_token_id,
            encoder_hidden_states=question,
            max_new_tokens=10,
        )


def write_random_checkpoints(folder: Path) -> dict[str, str]:
    """The picture towers have the published sizes, which are transformers' defaults. The text towers are not timed."""
    text = {"text_config": {"num_hidden_layers": 1}}
    checkpoints = {
        "detector": transformers.OwlViTForObjectDetection(transformers.OwlViTConfig(**text)),
        "encoder": transformers.SiglipModel(transformers.SiglipConfig(**text)),
    }
    words = Tokenizer(models.WordLevel({"<pad>": 0, "<unk>": 1}, unk_token="<unk>"))
    for role, model in checkpoints.items():
        model.save_pretrained(folder / role)
        transformers.SiglipImageProcessor().save_pretrained(folder / role)
        transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>").save_pretrained(folder / role)
    return {role: str(folder / role) for role in checkpoints}


def photograph_cases(checkpoints: dict[str, str], blip: Blip, hardware: Hardware) -> dict[str, Case]:
    today = OpenExtractor(OpenSettings(**checkpoints), hardware)
    full = OpenExtractor(OpenSettings(**checkpoints, **FULL_SETTINGS), hardware)
    size = today.batch_size
    photo = Image.open(PHOTO)
    pictures = [photo.resize(SIZES[place % len(SIZES)]) for place in range(max(2, size))]

    def in_batches(see: Callable[[list[Image.Image]], object]) -> int:
        for first in range(0, len(pictures), size):
            see(pictures[first : first + size])
        return len(pictures)

    return {
        "a photograph: open": partial(in_batches, partial(today.batch, boxes=[None] * size)),
        "a photograph: open with the full settings": partial(in_batches, partial(full.batch, boxes=[None] * size)),
        "a photograph: BLIP": partial(in_batches, blip.see),
    }


def question_cases(blip: Blip, hardware: Hardware) -> dict[str, Case]:
    run = load_run("zero-shot", str(hardware.device), hardware.precision)
    tokenizer = transformers.AutoTokenizer.from_pretrained(Pretrained(BLIP).path)
    seen = blip.see([Image.open(PHOTO)])
    return {
        "a further question: zero-shot": once(lambda: run.ask(PHOTO, QUESTION)),
        "a further question: BLIP": once(lambda: blip.answer(seen, tokenizer(QUESTION, return_tensors="pt").input_ids)),
    }


def command_cases(folder: Path, device: str) -> dict[str, Case]:
    """Both commands run with their defaults."""
    photos = new_photographs(folder)

    def ask(question: str, cache: str) -> None:
        command = [Path(sys.executable).with_name("nmn"), "ask", "zero-shot", next(photos), question]
        subprocess.run(
            [*command, "--device", device], check=True, capture_output=True, env=os.environ | {"NMN_CACHE": cache}
        )

    def ask_blip() -> None:
        command = [sys.executable, "-c", ASK_BLIP, Pretrained(BLIP).path, next(photos), QUESTION, device]
        subprocess.run(command, check=True, capture_output=True)

    empty_cache = partial(tempfile.mkdtemp, dir=folder)
    return {
        "start to exit: zero-shot": once(lambda: ask(QUESTION, os.environ["NMN_CACHE"])),
        "start to exit: zero-shot, empty cache": once(lambda: ask(QUESTION, empty_cache())),
        "start to exit: zero-shot, empty cache, new word": once(lambda: ask(QUESTION_WITH_A_NEW_WORD, empty_cache())),
        "start to exit: BLIP": once(ask_blip),
    }


def new_photographs(folder: Path) -> Iterator[Path]:
    """Each has other pixels, so that no cache holds its regions."""
    for number in count(1):
        path = folder / f"{number}.jpg"
        Image.open(PHOTO).rotate(number / 10).resize(SIZES[0]).save(path)
        yield path


def once(step: Callable[[], object]) -> Case:
    def case() -> int:
        step()
        return 1

    return case


def main(
    device: str = "auto",
    precision: str = "auto",
    rounds: Annotated[int, Option(help="Timed turns of each case, after one that warms up.")] = 2,
    random_weights: Annotated[bool, Option(help="Download nothing, and time only the photographs.")] = False,
) -> None:
    hardware = Hardware(device, precision)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["NMN_CACHE"] = str(folder / "cache")
        if random_weights:
            blip = Blip(transformers.BlipForQuestionAnswering(transformers.BlipConfig()), hardware)
            cases = photograph_cases(write_random_checkpoints(folder), blip, hardware)
        else:
            blip = Blip(transformers.BlipForQuestionAnswering.from_pretrained(Pretrained(BLIP).path), hardware)
            cases = photograph_cases({}, blip, hardware)
            cases |= question_cases(blip, hardware) | command_cases(folder, str(hardware.device))
        measured = rates(cases, rounds)
    instructions = torch.backends.cpu.get_cpu_capability()
    print(f"{hardware.device}, {hardware.precision}, {instructions}, {torch.get_num_threads()} threads")
    print_table(["Case", "Seconds"], [[name, f"{1 / rate:.3f}"] for name, rate in measured.items()])


if __name__ == "__main__":
    typer.run(main)
