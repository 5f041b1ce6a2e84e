"""What a parser is trained on, and that no training is lost."""

import json
import shutil
import signal
import subprocess
import sys
import time
from itertools import product

import pytest

from conftest import sets
from nmn_core import hookimpl
from nmn_core.api.run import train_parser
from nmn_core.base.registry import register_plugin, registry
from nmn_core.runs.parser_loading import load_parser
from nmn_plugins.parsers.generator.network import Generator
from nmn_schemas import ModuleSpec, NmnError, Slot, format_program

SMALL = {"generator.width": 32, "generator.layers": 1, "batch_size": 16, "epochs": 3, "device": "cpu"}
LOCAL = SMALL | {"encoder": "local", "generator.dropout": 0.1}
NAMES = ["cup", "dog", "hat", "bus", "tree", "lamp", "door", "kite"]
COLORS = ["red", "blue", "green", "white"]


def write_data(folder, pairs):
    folder.mkdir()
    records = [
        {"id": at, "image": at % 20, "question": question, "program": program}
        for at, (question, program) in enumerate(pairs)
    ]
    (folder / "train.questions.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    return folder


def choices(swap=False):
    for name, one, other in product(NAMES, COLORS, COLORS):
        first, second = (other, one) if swap else (one, other)
        yield f"Is the {name} {one} or {other}?", f"ChooseAttr[{first}, {second}](Select[{name}])"
        both = f"VerifyAttr[{first}](x), VerifyAttr[{second}](x)"
        yield f"Is the {name} {one} and {other}?", f"x = Select[{name}]; AnswerLogic(And({both}))"


def weights(path):
    return (path / "weights.safetensors").read_bytes()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("choices") / "data", choices())


@pytest.fixture(scope="module")
def unbroken(data, cache):
    return train_parser(data.parent / "unbroken", settings=LOCAL, data=data)


def test_the_order_of_options_in_the_file_never_reaches_the_weights(unbroken, tmp_path):
    swapped = train_parser(tmp_path / "parser", settings=LOCAL, data=write_data(tmp_path / "data", choices(swap=True)))
    assert weights(swapped) == weights(unbroken)


def test_ctrl_c_and_sigterm_save_first_and_resume_exactly(nmn, data, unbroken, tmp_path, monkeypatch):
    loss, batches, signals = Generator.loss, [], {4: signal.SIGINT, 15: signal.SIGTERM, 37: signal.SIGINT}

    def signalled(self, examples):
        batches.append(None)
        if len(batches) in signals:
            signal.raise_signal(signals[len(batches)])
        return loss(self, examples)

    monkeypatch.setattr(Generator, "loss", signalled)
    out = tmp_path / "parser"
    outcomes = [nmn("parser", "train", "--data", data, *sets(LOCAL), "--out", out)]
    assert "has not finished an epoch" in nmn("parser", "parse", out, "Is the cup red or blue?").err
    outcomes += [nmn("parser", "train", "--resume", "--out", out) for _ in signals]
    assert ["Stopped and saved" in each.err for each in outcomes] == [True, True, True, False]
    assert len(batches) == 3 * 16 and weights(out) == weights(unbroken)


def test_a_killed_training_resumes_exactly(data, unbroken, tmp_path):
    out = tmp_path / "parser"
    command = ["parser", "train", "--data", data, *sets(LOCAL | {"checkpoint_seconds": 0}), "--out", out]
    with subprocess.Popen([sys.executable, "-m", "nmn_cli", *command]) as process:
        while not (out / "metrics.jsonl").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert not (out / "report.json").exists()
    assert weights(train_parser(out, resume=True)) == weights(unbroken)


def test_nothing_is_overwritten_and_resuming_changes_no_setting(nmn, unbroken, tiny_run):
    before = weights(unbroken)
    assert "Add --resume" in nmn("parser", "train", "--out", unbroken).err
    assert "began with epochs=3" in nmn("parser", "train", "--out", unbroken, "--resume", "--epochs", 9).err
    assert "finished already" in nmn("parser", "train", "--out", unbroken, "--resume").err
    assert "not empty" in nmn("parser", "train", "--out", tiny_run.path, "--resume").err
    assert "not empty" in nmn("train", "--out", unbroken, "--resume").err
    assert "is not a parser" in nmn("parser", "parse", tiny_run.path, "Is it red?").err
    assert weights(unbroken) == before


def test_data_without_programs_and_a_wrong_encoder_leave_nothing_behind(data, tmp_path):
    with pytest.raises(NmnError, match="both a text and a program"):
        train_parser(tmp_path / "out", data=write_data(tmp_path / "data", [("Is it red?", None)] * 9))
    with pytest.raises(NmnError, match="cannot be loaded.*--encoder"):
        train_parser(tmp_path / "out", data=data, encoder=str(tmp_path / "data"))
    assert not (tmp_path / "out").exists()


def test_an_outside_module_and_words_that_the_question_lacks_are_learned(tmp_path):
    class Outside:
        nmn_interface = 1

        @hookimpl
        def nmn_register(self, register):
            slots = (Slot(name="measure", domain="word"),)
            register(ModuleSpec(name="Utmost", inputs=("attention",), output="attention", slots=slots))

    said = {name: name for name in NAMES} | {"fridge": "refrigerator", "benches": "bench", "trashcan": "trash can"}
    pairs = [
        (f"Name the {word} {spoken}", f"QueryName(Utmost[{measure}](Select[{name}]))")
        for (spoken, name), (word, measure) in product(said.items(), {"tallest": "height", "oldest": "age"}.items())
    ]
    register_plugin(Outside)
    try:
        data = write_data(tmp_path / "data", pairs * 10)
        path = train_parser(tmp_path / "parser", settings=LOCAL | {"epochs": 3}, data=data, modules=["Utmost"])
        parsed = load_parser(path).parse([question for question, _ in pairs])
    finally:
        registry.cache_clear()
    assert list(map(format_program, parsed)) == [program for _, program in pairs]
    with pytest.raises(NmnError, match="needs the module 'Utmost'"):
        load_parser(path)


def test_a_parser_starts_from_its_t5_and_then_needs_it_no_more(data, tmp_path):
    import torch
    import transformers

    words = [*NAMES, *COLORS, "is", "the", "or", "and"]
    pieces = [(piece, -1.0) for piece in ["<pad>", "</s>", "<unk>", "▁", "?", *(f"▁{word}" for word in words)]]
    transformers.T5Tokenizer(vocab=pieces, extra_ids=0).save_pretrained(tmp_path / "t5")
    shape = transformers.T5Config(vocab_size=len(pieces), d_model=32, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
    torch.manual_seed(0)
    published = transformers.T5ForConditionalGeneration(shape)
    published.save_pretrained(tmp_path / "t5")
    settings = SMALL | {"epochs": 10, "learning_rate": 5e-3}
    path = train_parser(tmp_path / "parser", settings=settings, data=data, encoder=str(tmp_path / "t5"))
    shutil.rmtree(tmp_path / "t5")
    parser = load_parser(path.rename(tmp_path / "moved"))
    assert torch.equal(parser.encoder.t5.shared.weight.cpu(), published.shared.weight)
    assert format_program(parser.parse(["is the dog red and blue"])[0]) == (
        "x1 = Select[dog]; AnswerLogic(And(VerifyAttr[blue](x1), VerifyAttr[red](x1)))"
    )
    assert {file.suffix for file in (tmp_path / "moved").rglob("[!.]*.*")} == {".json", ".jsonl", ".safetensors"}
