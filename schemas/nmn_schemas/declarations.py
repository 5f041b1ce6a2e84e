"""What a plugin declares. Code that needs torch is named as "package.module:Name", and imported when first used."""

from collections.abc import Callable, Sequence
from pathlib import Path
from string import Formatter
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from nmn_schemas.limits import MAX_INPUTS, MAX_SLOTS

Code = str | Callable[..., Any]
Domain = Literal["name", "attribute", "attribute type", "relation", "word"]
DOMAINS: tuple[Domain, ...] = get_args(Domain)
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

    name: str = Field(min_length=1)
    summary: str = ""
    settings: type[Settings] | None = None
    check_settings: dict[str, Any] = Field({}, description="`--set` keys that keep `nmn plugins check` quick.")
    revision: int = Field(0, description="Raise it with a fix to the code that stored runs should accept.")


class Slot(BaseModel):
    """One text argument of a module."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    domain: Domain
    values: tuple[str, ...] = Field((), description="What the synthesizer draws from, instead of the scenes' words.")
    option: bool = Field(False, description="One of the alternatives to choose between. Their order means nothing.")
    names_input: int | None = Field(None, description="The input whose object this slot names.")
    answer: Callable[[str], str] | None = Field(None, description="An option's answer, where it is not the option.")


class ModuleSpec(Declaration):
    """A module: its signature, how it reads in a question, and its two bodies."""

    kind = "module"

    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")
    inputs: tuple[str, ...] = Field((), max_length=MAX_INPUTS)
    output: str
    slots: tuple[Slot, ...] = Field((), max_length=MAX_SLOTS)
    phrase: str = Field("", description="Its wording: {0}, {1} stand for the inputs, and {NAME} for a slot.")
    single: tuple[int, ...] = Field((), description="Inputs that a synthesized question narrows to one object.")
    symmetric: bool = Field(False, description="The order of the inputs means nothing.")
    answers: str | None = Field(None, description="A regular expression for the only answers that it can give.")
    symbolic: Code | None = Field(None, description="function(scene, *inputs, *arguments): the truth, or None.")
    neural: Code | None = Field(None, description="The body class for `model`.")
    model: str = "nmn"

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
    model: str
    module: str
    neural: Code

    def model_post_init(self, _: Any) -> None:
        object.__setattr__(self, "name", f"{self.model}/{self.module}")


class OperationSpec(Declaration):
    """Takes over one operation of a dataset, in runs whose `--modules` names `module`."""

    kind = "operation"

    name: str = ""
    dataset: str
    operation: str
    module: str
    convert: Code = Field(description="function(builder, argument, inputs): adds steps and returns the last.")

    def model_post_init(self, _: Any) -> None:
        object.__setattr__(self, "name", f"{self.dataset}/{self.operation}")


class ValueTypeSpec(Declaration):
    """A type of value that flows between modules."""

    kind = "value type"

    handler: Code = Field(description="A `ValueType` subclass: activation, loss, score and display.")
    truth: type = Field(description="What symbolic bodies return for it.")
    choices: tuple[Any, ...] = Field((), description="All its truths, if few: the teacher infers them from answers.")
    final: bool = Field(False, description="Programs end in this type.")
    holds_objects: bool = Field(
        default_factory=lambda fields: fields.get("truth") is frozenset,
        description="Its truth is a set of the scene's objects, as an attention's is.",
    )


class MatcherSpec(Declaration):
    """A way to turn true objects into a target over regions."""

    kind = "matcher"

    matcher: Code


class FeatureSpec(Declaration):
    """A frozen feature backend."""

    kind = "feature backend"

    encoder: Code = Field(description="An `Encoder` subclass.")
    published: str = Field("local", description="What `--encoder` defaults to.")
    cross_modal: bool = Field(False, description="Region vectors depend on the question.")
    extractor: str | None = Field(None, description="The region extractor that the published encoder was trained on.")
    extractor_download: str = Field("", description="Where users get those regions.")
    seen: dict[str, tuple[str, ...]] = Field({}, description="Per dataset, the splits the published encoder saw.")


class DatasetSpec(Declaration):
    """A dataset, read in its publishers' own layout."""

    kind = "dataset"

    reader: Code = Field(description="A `Dataset` subclass.")
    files: tuple[str, ...] = Field((), description="Globs that mark its folder. Without any, `--data NAME` opens it.")
    fallback: bool = Field(False, description="It claims a folder only where no other dataset does.")
    train_splits: tuple[str, ...] = ("train",)
    report_splits: tuple[str, ...] = Field(("test", "val"), description="The first that exists is reported.")
    modules: tuple[str, ...] = Field(
        ("attention", "boolean", "answer"), description="The modules, or plugins of modules, that its programs use."
    )
    encoders: dict[str, str] = Field({}, description="Per feature backend, the default `--encoder`.")
    from_object: Code | None = Field(None, description="function(object): a folder that holds it, or None.")
    noisy: bool = Field(False, description="It is published with stray object ids and options, which are let pass.")
    defaults: dict[str, Any] = Field({}, description="Settings by their `--set` keys.")
    presets: dict[str, dict[str, Any]] = {}


class ModelSpec(Declaration):
    """A model for the one trainer and evaluator."""

    kind = "model"

    extends: str | None = Field(None, description="The model that it inherits from; by default its base class's.")
    network: Code = Field("", description="A `Model` subclass.")
    reads: frozenset[Reads] = frozenset()
    losses: tuple[str, ...] = Field(("multi-task",), description="The loss terms of a `ModularModel`.")
    extractor: str | None = Field(None, description="The extractor whose regions it reads, unstandardised.")
    open_vocabulary: bool = Field(False, description="It can read and answer with words that training never saw.")
    modules: tuple[str, ...] = Field((), description="The modules it runs, if it rewrites the dataset's programs.")
    presets: dict[str, dict[str, Any]] = {}


class ParserSpec(Declaration):
    """A way from a question to its program."""

    kind = "parser"

    parser: Code = Field(description="A `Parser` subclass.")
    trained: str | None = Field(None, description="The package whose folder `trained` holds this parser, ready to use.")
    seen: dict[str, tuple[str, ...]] = Field({}, description="Per dataset, the splits that the ready one learned from.")


class ExtractorSpec(Declaration):
    """A way from a picture to its regions."""

    kind = "extractor"

    extractor: Code = Field(description="An `Extractor` subclass.")
    former_defaults: dict[str, Any] = Field({}, description="What a stored run means by the settings that it lacks.")


class RegionFormatSpec(Declaration):
    """A kind of file with region features, which any dataset can then read."""

    kind = "region format"

    suffix: str = Field(description="It marks the files' names, as .tsv does in val.tsv.gz.")
    reader: Code = Field(description="function(paths, root): their `RegionSource`. `root` is the dataset's folder.")


class ForcingSpec(Declaration):
    """A schedule of teacher forcing."""

    kind = "forcing schedule"

    schedule: Code = Field(description="A `ForcingSchedule` subclass.")
    uses: tuple[str, ...] = Field((), description="Those of `forcing_start` and `forcing_decay` that it reads.")


class LossSpec(Declaration):
    """A term of a modular model's loss."""

    kind = "loss term"

    term: Code = Field(description="A `LossTerm` subclass.")


class CallbackSpec(Declaration):
    """Code that runs at the start and end of training, and after each update and epoch."""

    kind = "callback"

    callback: Code = Field(description="A `Callback` subclass.")


class CommandSpec(Declaration):
    """A command of `nmn`."""

    kind = "command"

    command: Code = Field(description="A function with typer's annotations.")
    examples: tuple[str, ...] = Field((), description="Command lines for its `--help`.")


class RunSpec(Declaration):
    """A run that needs no training. Its name stands wherever a run's folder can."""

    kind = "run"

    config: dict[str, Any] = Field(description="Its settings by their `--set` keys, `model` among them.")


def absolute_if_here(name: str | None) -> str | None:
    """For a setting that is a hub's name or a path: a run must find the path from any working folder."""
    return str(path.resolve()) if name and (path := Path(name).expanduser()).exists() else name
