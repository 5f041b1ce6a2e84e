"""What a plugin declares. Code that needs torch is named as "package.module:Name", and imported when first used."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from string import Formatter
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from nmn_schemas.limits import MAX_INPUTS, MAX_SLOTS

Code = str | Callable[..., Any]
Domain = Literal["name", "attribute", "attribute type", "relation", "word"]
DOMAINS: tuple[Domain, ...] = get_args(Domain)
_NUMBER = re.compile(r"-?[0-9]{1,9}(\.[0-9]{1,9})?")
Reads = Literal["program", "regions", "text", "pixels", "tokens"]


class Settings(BaseModel):
    """Base of a plugin's settings. `--set NAME.FIELD=VALUE` reaches them, where NAME is the declaration's."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    def unused(self, config: Any) -> dict[str, str]:
        """The fields, or other `--set` keys, that cannot change this run, each with the reason. Giving one fails."""
        return {}


class Declaration(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    kind: ClassVar[str]

    name: str = Field(min_length=1, description="It must be unique within its kind, whatever the letter case.")
    summary: str = Field("", description="One line that listings show.")
    settings: type[Settings] | None = Field(
        None,
        description="A subclass of `Settings` with a default for each field, which `--set NAME.FIELD=VALUE` changes.",
    )
    check_settings: dict[str, Any] = Field(
        {}, description="Settings, by their `--set` keys, that keep `nmn plugins check` quick."
    )
    revision: int = Field(
        0,
        description="Raise it to say that a change of code is a fix. "
        "Stored runs then open with a note, and stopped runs resume.",
    )

    former_defaults: dict[str, Any] = Field(
        {}, description="For each setting that was added later, the value that a stored run without it stands for."
    )
    gives_way: bool = Field(
        False,
        description="Whether another plugin may take its name. It is then left out, with whatever else gives way and "
        "depends on it. Without this, two declarations of one name are an error.",
    )

    @property
    def code(self) -> dict[str, Code]:
        """Its fields that name code, as far as they are filled in."""
        fields = [name for name, info in type(self).model_fields.items() if info.annotation in (Code, Code | None)]
        return {name: getattr(self, name) for name in fields if getattr(self, name)}


class Slot(BaseModel):
    """One text argument of a module."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(description="The name by which the module's `phrase` and `call.text` refer to the argument.")
    domain: Domain = Field(
        description="The kind of word: `name`, `attribute`, `attribute type` or `relation`, which the synthesizer "
        "draws from the scenes, or `word` for any other."
    )
    values: tuple[str, ...] = Field(
        (),
        description="Words that the synthesizer draws in place of the scenes'. "
        "A `word` slot is asked about only with them.",
    )
    option: bool = Field(
        False,
        description="Whether it is an alternative to choose. Options are sorted, so their order gives nothing away.",
    )
    names_input: int | None = Field(None, description="The number of the input, from 0, whose object this slot names.")
    answer: Callable[[str], str] | None = Field(
        None, description="A function from an option to its answer, where the two differ."
    )
    number: bool = Field(False, description="Whether it holds a number, which both bodies then get as a number.")
    closed: tuple[str, ...] = Field((), description="The only words that it takes, if it refuses all others.")

    def objection(self, argument: str) -> str | None:
        """What the slot takes, if not this argument."""
        if self.number and not _NUMBER.fullmatch(argument):
            return "a number in digits"
        return f"one of {', '.join(self.closed)}" if self.closed and argument not in self.closed else None

    def read(self, argument: str) -> str | float:
        """The argument as a symbolic body gets it."""
        return (float if "." in argument else int)(argument) if self.number else argument


class ModuleSpec(Declaration):
    """A module: its signature, how it reads in a question, and its two bodies."""

    kind = "module"

    name: str = Field(
        pattern=r"^[A-Za-z][A-Za-z0-9_]*$",
        description="The name that programs use: a letter, then letters, digits or underscores.",
    )
    inputs: tuple[str, ...] = Field(
        (),
        max_length=MAX_INPUTS,
        description="The value type of each input, such as `attention` or `boolean`. There may be up to four.",
    )
    output: str = Field(description="The value type that it gives: `attention`, `boolean`, `answer` or a plugin's.")
    slots: tuple[Slot, ...] = Field(
        (), max_length=MAX_SLOTS, description="Its text arguments, each a `Slot`. There may be up to four."
    )
    phrase: str = Field(
        "",
        description="Its wording in a synthesized question. "
        "`{0}` and `{1}` stand for the inputs, and `{NAME}` for a slot.",
    )
    single: tuple[int, ...] = Field(
        (), description="The inputs, from 0, that stand for one object. A question takes for granted that it exists."
    )
    symmetric: bool = Field(False, description="Whether the inputs can be swapped without changing the meaning.")
    answers: str | None = Field(
        None, description="A regular expression that matches the only answers that it can give."
    )
    symbolic: Code | None = Field(
        None,
        description="`function(scene, *inputs, *arguments)` returns the true output, or None where the scene does not"
        " settle it. With one, the module is asked about, forced, supervised and scored.",
    )
    neural: Code | None = Field(
        None, description="An `nn.Module` class, which is built as `Body(parts)` and run as `body(call, *inputs)`."
    )
    model: str = Field("nmn", description="The model that `neural` is written for.")

    @property
    def family(self) -> str:
        return self.output

    @property
    def signature(self) -> str:
        slots = f"[{', '.join(slot.name for slot in self.slots)}]" if self.slots else ""
        inputs = f"({', '.join(self.inputs)})" if self.inputs else ""
        return f"{self.name}{slots}{inputs} -> {self.output}"

    def option_answers(self, arguments: Sequence[str]) -> list[str]:
        """The answers that a step with these arguments chooses between, if it has options."""
        pairs = zip(self.slots, arguments, strict=True)
        return [slot.answer(word) if slot.answer else word for slot, word in pairs if slot.option]

    def read(self, arguments: Sequence[str]) -> Sequence[str | float]:
        """A step's arguments as the symbolic body gets them."""
        return [slot.read(word) for slot, word in zip(self.slots, arguments, strict=True)]

    def __getstate__(self) -> dict[Any, Any]:
        """Loader workers need the signature alone, and a spawned one could not import a file's or a notebook's code."""
        slots = tuple(slot.model_copy(update={"answer": None}) for slot in self.slots)
        bare = {"symbolic": None, "neural": None, "settings": None, "slots": slots}
        return super().__getstate__() | {"__dict__": self.__dict__ | bare}

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        positions = range(len(self.inputs))
        if len({slot.name for slot in self.slots}) < len(self.slots):
            raise ValueError(f"two slots of {self.name} have the same name")
        known = {slot.name for slot in self.slots} | set(map(str, positions))
        for _, field, _, _ in Formatter().parse(self.phrase):
            if field is not None and field not in known:
                raise ValueError(f"the phrase of {self.name} uses {{{field}}}, which is neither an input nor a slot")
        named = [slot.names_input for slot in self.slots if slot.names_input is not None]
        if any(position not in positions for position in [*self.single, *named]):
            raise ValueError(f"{self.name} refers to an input that it does not have; inputs count from 0")
        return self


class BodySpec(Declaration):
    """A neural body that a model brings for a module declared elsewhere."""

    kind = "body"

    name: str = ""
    model: str = Field(description="The model that brings the body.")
    module: str = Field(description="The name of the module.")
    neural: Code = Field(description="The body's class, as in `ModuleSpec`.")

    def model_post_init(self, _: Any) -> None:
        object.__setattr__(self, "name", f"{self.model}/{self.module}")


class OperationSpec(Declaration):
    """Takes over one operation of a dataset, in runs whose `--modules` names `module`."""

    kind = "operation"

    name: str = ""
    dataset: str = Field(description="The dataset that has the operation: `gqa` or `clevr`.")
    operation: str = Field(description="The operation's name in that dataset, such as `choose larger`.")
    module: str = Field(description="The module that `--modules` must name for the change to apply.")
    convert: Code = Field(
        description="`function(builder, argument, inputs)` adds the operation's steps, and returns the last."
    )

    def model_post_init(self, _: Any) -> None:
        object.__setattr__(self, "name", f"{self.dataset}/{self.operation}")


class ValueTypeSpec(Declaration):
    """A type of value that flows between modules."""

    kind = "value type"

    handler: Code = Field(description="A `ValueType` subclass, which activates, teaches, scores and shows the values.")
    truth: type = Field(description="The Python type that symbolic bodies return for it.")
    choices: tuple[Any, ...] = Field(
        (), description="All its true values, if they are few. The teacher then infers them from the answers."
    )
    final: bool = Field(False, description="Whether a program may end in this type.")
    holds_objects: bool = Field(
        default_factory=lambda fields: fields.get("truth") is frozenset,
        description="Whether its truth is a set of the scene's objects. "
        "By default that holds where `truth` is `frozenset`.",
    )


class MatcherSpec(Declaration):
    """A way to turn true objects into a target over regions."""

    kind = "matcher"

    matcher: Code = Field(description="A `Matcher` subclass, which `--matching NAME` chooses.")


class FeatureSpec(Declaration):
    """A frozen feature backend."""

    kind = "feature backend"

    encoder: Code = Field(description="An `Encoder` subclass, which `--features NAME` chooses.")
    published: str = Field("local", description="The encoder that is used when `--encoder` is not given.")
    cross_modal: bool = Field(False, description="Whether the regions' vectors depend on the question.")
    extractor: str | None = Field(
        None, description="The region extractor on whose features the published encoder was trained."
    )
    extractor_download: str = Field("", description="Where users get those regions, for the error that asks for them.")
    seen: dict[str, tuple[str, ...]] = Field(
        {},
        description="For each dataset, the splits that the published encoder was trained on. "
        "Scores on them are marked.",
    )


class DatasetSpec(Declaration):
    """A dataset, read in its publishers' own layout."""

    kind = "dataset"

    reader: Code = Field(description="A `Dataset` subclass.")
    files: tuple[str, ...] = Field(
        (),
        description="Glob patterns by which `--data DIR` recognises its folder. Without any, `--data NAME` opens it.",
    )
    fallback: bool = Field(False, description="Whether it claims a folder only where no other dataset does.")
    train_splits: tuple[str, ...] = Field(("train",), description="The splits to train on.")
    report_splits: tuple[str, ...] = Field(
        ("test", "val"), description="The splits to report a score on, of which the first that exists is taken."
    )
    modules: tuple[str, ...] = Field(
        ("attention", "boolean", "answer"), description="The modules, or plugins of modules, that its programs use."
    )
    encoders: dict[str, str] = Field(
        {}, description="For each feature backend, the encoder that is used when `--encoder` is not given."
    )
    from_object: Code | None = Field(
        None,
        description="`function(object)` lets Python code give an object in place of a data folder. "
        "It returns a folder that holds the object's data, or None for an object that is not its kind.",
    )
    noisy: bool = Field(
        False, description="Whether it is published with stray object ids and options, which are then let pass."
    )
    defaults: dict[str, Any] = Field(
        {}, description="Settings, by their `--set` keys, that hold on this dataset unless the user gives others."
    )
    presets: dict[str, dict[str, Any]] = Field(
        {}, description="For each name that `--preset` takes, its settings by their `--set` keys."
    )


class ModelSpec(Declaration):
    """A model for the one trainer and evaluator."""

    kind = "model"

    extends: str | None = Field(
        None,
        description="The model whose network, bodies, settings, defaults and presets it inherits. "
        "By default it is the model of its network's base class.",
    )
    network: Code = Field("", description="A `Model` subclass, which `--model NAME` chooses.")
    reads: frozenset[Reads] = Field(
        frozenset(),
        description="Any of `program`, `regions`, `text`, `pixels` and `tokens`. "
        "The other parts of its batches are None.",
    )
    losses: tuple[str, ...] = Field(
        ("multi-task",), description="All the loss terms of a `ModularModel`. `multi-task` includes the answer's loss."
    )
    extractor: str | None = Field(
        None, description="The extractor whose regions it reads. Their features are then not standardised."
    )
    open_vocabulary: bool = Field(
        False, description="Whether it can read and answer with words that training never saw."
    )
    modules: tuple[str, ...] = Field((), description="The modules that it runs, if it rewrites the dataset's programs.")
    presets: dict[str, dict[str, Any]] = Field(
        {}, description="For each name that `--preset` takes, its settings by their `--set` keys."
    )


class ParserSpec(Declaration):
    """A way from a question to its program."""

    kind = "parser"

    parser: Code = Field(description="A `Parser` subclass, which `nmn parser train --parser NAME` chooses.")
    trained: str | None = Field(None, description="The package whose folder `trained` holds this parser, ready to use.")
    seen: dict[str, tuple[str, ...]] = Field(
        {}, description="For each dataset, the splits that the ready parser learned from. Scores on them are marked."
    )


class ExtractorSpec(Declaration):
    """A way from a picture to its regions."""

    kind = "extractor"

    extractor: Code = Field(description="An `Extractor` subclass, which `--extractor NAME` chooses.")
    details: tuple[str, ...] = Field(
        (),
        description="The settings that change how closely it looks, and not what its features mean. A run that was "
        "never trained takes stored regions with any values of these.",
    )


class RegionFormatSpec(Declaration):
    """A kind of file with region features, which any dataset can then read."""

    kind = "region format"

    suffix: str = Field(description="The suffix that marks the files' names, as `.tsv` does in `val.tsv.gz`.")
    reader: Code = Field(
        description="`function(paths, root)` returns the files' `FoundRegions`. `root` is the dataset's folder."
    )


class ForcingSpec(Declaration):
    """A schedule of teacher forcing."""

    kind = "forcing schedule"

    schedule: Code = Field(description="A `ForcingSchedule` subclass, which `--forcing NAME` chooses.")
    uses: tuple[str, ...] = Field(
        (), description="Those of the settings `forcing_start` and `forcing_decay` that it reads."
    )


class LossSpec(Declaration):
    """A term of a modular model's loss."""

    kind = "loss term"

    term: Code = Field(description="A `LossTerm` subclass, which `--loss NAME` adds.")


class CallbackSpec(Declaration):
    """Code that runs at the start and end of training, and after each update and epoch."""

    kind = "callback"

    callback: Code = Field(description="A `Callback` subclass, which `--callback NAME` adds.")


class CommandSpec(Declaration):
    """A command of `nmn`."""

    kind = "command"

    command: Code = Field(description="A function with typer's annotations, which becomes `nmn NAME`.")
    examples: tuple[str, ...] = Field((), description="Command lines that its `--help` shows.")


class RunSpec(Declaration):
    """A run that needs no training. Its name stands wherever a run's folder can."""

    kind = "run"

    config: dict[str, Any] = Field(description="Its settings by their `--set` keys. They must include `model`.")


def absolute_if_here(name: str | None) -> str | None:
    """For a setting that is a hub's name or a path: a run must find the path from any working folder."""
    return str(path.resolve()) if name and (path := Path(name).expanduser()).exists() else name
