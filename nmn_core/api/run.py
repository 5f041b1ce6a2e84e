"""The run that users hold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from torch import Tensor, nn

from nmn_core.base.console import say
from nmn_core.base.hardware import Hardware
from nmn_core.base.registry import registry
from nmn_core.base.settings import Flat, build_config, flatten
from nmn_core.data.data import Data, as_request
from nmn_core.data.questions import Questions
from nmn_core.explaining.asked_images import data_image
from nmn_core.explaining.asking import ask, inspect_example, program_example
from nmn_core.explaining.declining import impossible_answer
from nmn_core.explaining.endings import FIND, VERIFY, Task, end_after
from nmn_core.explaining.explanation import Explanation, ask_each, explain
from nmn_core.explaining.inspection import Forced, Inspection
from nmn_core.features.feature_store import IMAGES_PER_BLOCK
from nmn_core.network.batch import Batch
from nmn_core.network.inputs import ImageSource, Inputs
from nmn_core.runs.behaviour import load_checked_weights
from nmn_core.runs.built_in_runs import run_path
from nmn_core.runs.folders import RunFolder
from nmn_core.runs.frozen_run import FrozenRun, rewritten
from nmn_core.runs.parser import Parser
from nmn_core.runs.parser_loading import opened_parser
from nmn_core.scores.evaluation import evaluate
from nmn_core.scores.prediction import Prediction, answer_rows
from nmn_core.scores.prediction_file import check_prediction_path, is_finished, refuse_input, write_prediction
from nmn_core.training.callback_runner import callback_specs
from nmn_core.training.configuration import absolute_paths
from nmn_core.training.model_learner import ModelLearner
from nmn_core.training.own_loop import OwnLoop
from nmn_core.training.parser_learner import ParserLearner
from nmn_core.training.preparation import Preparation, stages_of
from nmn_core.training.stages import run_stages
from nmn_core.training.training import run_training
from nmn_schemas import DatasetSpec, Example, NmnError, Program

Source = Any  # opened data, its folder, an object that a dataset plugin reads, or None for the run's own
UNSAVED = Path("(unsaved run)")


class Run(FrozenRun):
    def evaluate(
        self,
        split: str | None = None,
        data: Source = None,
        swap_images: bool = False,
        parser: Parser | str | Path | None = None,
    ) -> dict[str, Any]:
        """The figures of `nmn eval --json`."""
        return evaluate(self, self._opened(data), split, swap_images, self._parser(parser))

    def predict(
        self, split: str | None = None, data: Source = None, parser: Parser | str | Path | None = None
    ) -> Iterator[tuple[str, str]]:
        """(question id, answer) for each question of a split."""
        prediction = Prediction(self, self._opened(data), split, self._parser(parser))
        return ((example.id, answer) for example, answer, _ in prediction.in_order(list(prediction.blocks())))

    def write_predictions(
        self,
        out: str | Path,
        split: str | None = None,
        data: Source = None,
        parser: Parser | str | Path | None = None,
        details: bool = False,
        resume: bool = False,
        overwrite: bool = False,
    ) -> int | None:
        """Writes the file of `nmn predict`, and returns its number of records, or None if it was finished already."""
        out = Path(out)
        check_prediction_path(out, resume or overwrite)
        prediction = Prediction(self, self._opened(data), split, self._parser(parser), details)
        refuse_input(out, self, prediction.data)
        if out.exists() and not overwrite:
            if not is_finished(prediction, out):
                raise NmnError(
                    f"{out} is not known to hold these predictions. Add --overwrite, or choose another --out."
                )
            return None
        write_prediction(prediction, out, overwrite)
        return len(prediction.rows)

    def answer(
        self, examples: Iterable[Example], data: Source = None, splits: Sequence[str] | None = None
    ) -> list[str]:
        """The answers to questions of your own about the data's images. `splits` says where those are."""
        if not (examples := list(examples)):
            return []
        opened, table = self._opened(data), rewritten(Questions.of(examples), self.config)
        splits = splits or opened.splits
        place = (opened, *splits)
        if opened.extracts(splits) or place not in self._sources:
            self._sources[place] = self.image_source(opened, splits, table.images)
        return answer_rows(self, self.inputs(table, self._sources[place]), np.arange(len(table)))

    def execute(
        self,
        program: Program | str,
        image: str,
        question: str | None = None,
        data: Source = None,
        force: Forced | None = None,
    ) -> Inspection:
        """Runs one program on one image of the data, whatever its steps find, and returns every step's value."""
        example, length = program_example(self, program, image, question)
        seen = inspect_example(self, example, data_image(self, self._opened(data), image), force)
        seen.decline(impossible_answer(self, seen))
        if length:
            end_after(seen, length)
        return seen

    def ask(
        self,
        image: Any,
        question: str | None = None,
        parser: Parser | str | Path | None = None,
        program: Program | str | None = None,
        data: Source = None,
        boxes: str | Path | None = None,
        force: Forced | None = None,
    ) -> Any:
        """Answers one question, or declines to. `image` is an id, a file, a PIL image, an array or a file's bytes.

        It returns an `Inspection`. For a folder, it returns an `Explanation` that has one for each picture.
        """
        return self._asked(None, image, question, parser, program, data, boxes, force)

    def find(self, image: Any, phrase: str | None = None, **options: Any) -> Any:
        """The boxes that fit a phrase, in the result's `found`. The rest is as for `ask`."""
        return self._asked(FIND, image, phrase, **options)

    def verify(self, image: Any, statement: str | None = None, **options: Any) -> Any:
        """Whether a statement holds. The result's `failing` has the parts that do not. The rest is as for `ask`."""
        return self._asked(VERIFY, image, statement, **options)

    def _asked(
        self,
        task: Task | None,
        image: Any,
        text: str | None,
        parser: Parser | str | Path | None = None,
        program: Program | str | None = None,
        data: Source = None,
        boxes: str | Path | None = None,
        force: Forced | None = None,
    ) -> Inspection | Explanation:
        box_file = Path(boxes) if boxes else None
        if not isinstance(image, str | Path) or not str(image).strip() or not Path(image).is_dir():
            return ask(self, image, text, program, parser, lambda: self._opened(data), box_file, force, task)
        opened = self._parser(parser)
        return ask_each(
            self,
            Path(image),
            box_file,
            lambda path: ask(self, path, text, program, opened, self.data, box_file, force, task),
        )

    def explain(self, split: str | None = None, data: Source = None, **options: Any) -> Explanation:
        """The traces of `nmn explain`. The options are `questions`, `wrong`, `modules`, `limit` and `parser`."""
        return explain(self, self._opened(data), split, **options)

    def image_batches(
        self, images: list[str], data: Source = None, splits: Sequence[str] | None = None
    ) -> Iterator[tuple[list[str], Batch]]:
        """Some of the images at a time, with a batch of their regions or pixels and no question."""
        opened = self._opened(data)
        found = self.image_source(opened, splits or opened.splits, images)
        wordless = replace(self.input_spec, reads=self.spec.reads & {"regions", "pixels"}, features=None)
        for first in range(0, len(images), IMAGES_PER_BLOCK):
            block = images[first : first + IMAGES_PER_BLOCK]
            inputs = Inputs(Questions.of(Example(image, image, "") for image in block), found, wordless, cached=False)
            yield block, inputs.batch(np.arange(len(block))).to(self.hardware)

    def batches(self, split: str | None = None, epoch: int = 0, data: Source = None) -> Iterator[Batch]:
        """One shuffled pass with the teacher's targets, by default over the training questions less the held-out
        images.
        """
        return self._own_loop.batches(self._opened(data), split, epoch)

    def parameters(self) -> list[nn.Parameter]:
        """For an optimizer: the model's, and those of the added loss terms."""
        return self._own_loop.parameters()

    def loss(self, batch: Batch) -> Tensor:
        """What `nmn train` minimises. Taking it with gradients counts the batch's split as seen."""
        return self._own_loop.loss(batch)

    def save(self, out: str | Path) -> Path:
        """Writes the model as it is now to a new folder, which every command takes as a finished run."""
        return self._own_loop.save(Path(out))

    @cached_property
    def _own_loop(self) -> OwnLoop:
        return OwnLoop(self)

    @cached_property
    def _sources(self) -> dict[object, ImageSource]:
        return {}

    def _opened(self, data: Source) -> Data:
        return data if isinstance(data, Data) else self.data(data)

    def _parser(self, parser: Parser | str | Path | None) -> Parser | None:
        return None if parser is None else opened_parser(parser, self.hardware)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"


def load_run(
    path: str | Path,
    device: str = "auto",
    precision: str = "auto",
    encoder: str | None = None,
    any_regions: bool = False,
    settings: dict[str, Any] | None = None,
) -> Run:
    """A trained run, with the weights of its best epoch, or a built-in one with these `settings`.

    Any run takes a dataset's settings, for the data that it reads. `encoder` says where its encoder has moved to.
    """
    hardware = Hardware(device, precision)
    request = flatten(settings or {})
    of_data = {
        key: value
        for key, value in request.items()
        if "." in key and registry().find(DatasetSpec, key.partition(".")[0])
    }
    of_run = {key: value for key, value in request.items() if key not in of_data}
    run = Run.open(run_path(path, hardware, of_run), hardware, encoder)
    run.data_settings = of_data
    load_checked_weights(run, run.folder.require_weights())
    run.any_regions = any_regions
    run.unfinished = run.folder.unfinished
    if run.unfinished:
        say(f"{run.path} is unfinished: {run.unfinished}. {run.folder.how_to_resume}")
    return run


def train(
    out: str | Path | None = None, resume: bool = False, settings: dict[str, Any] | None = None, **options: Any
) -> Run:
    """Trains a run. `options` are fields of `RunConfig`, and `settings` takes any `--set` key."""
    request = _request(settings, options)
    asked = build_config(request)
    return load_run(run_training(ModelLearner, out, resume, request), asked.device, asked.precision)


def start_run(settings: dict[str, Any] | None = None, **options: Any) -> Run:
    """The run that `train` would begin with, for a loop of your own. It has no folder until you `save` it."""
    job = Preparation.begin(RunFolder(UNSAVED), absolute_paths(_request(settings, options)), run_class=Run)
    if callback_specs(job.config):
        raise NmnError("Callbacks run only in `train`. Leave them out, and call their code in your own loop.")
    run_stages(stages_of(job), job.data.location, "Train in your own loop")
    job.start_weights()
    return cast(Run, job.run)


def train_parser(
    out: str | Path | None = None, resume: bool = False, settings: dict[str, Any] | None = None, **options: Any
) -> Path:
    """Trains a parser and returns its folder. `parser=NAME` picks the plugin; the rest is as for `train`."""
    return run_training(ParserLearner, out, resume, as_request(settings, options))


def _request(settings: dict[str, Any] | None, options: dict[str, Any]) -> Flat:
    base = options.get("init")
    return as_request(settings, options | ({"init": base.path} if isinstance(base, Run) else {}))
