"""What a plugin declares. Code that needs torch is named as "package.module:Name", and imported when first used."""

from collections.abc import Callable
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


class Declaration(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    kind: ClassVar[str]

    name: str = Field(min_length=1)
    summary: str = ""
    settings: type[Settings] | None = None
    check_settings: dict[str, Any] = Field({}, description="`--set` keys that keep `nmn plugins check` quick.")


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
    train_splits: tuple[str, ...] = ("train",)
    report_splits: tuple[str, ...] = Field(("test", "val"), description="The first that exists is reported.")
    modules: tuple[str, ...] = Field(
        ("attention", "boolean", "answer"), description="The modules, or plugins of modules, that its programs use."
    )
    encoders: dict[str, str] = Field({}, description="Per feature backend, the default `--encoder`.")
    defaults: dict[str, Any] = Field({}, description="Settings by their `--set` keys.")
    presets: dict[str, dict[str, Any]] = {}


class ModelSpec(Declaration):
    """A model for the one trainer and evaluator."""

    kind = "model"

    network: Code = Field(description="A `Model` subclass.")
    reads: frozenset[Reads]
    modules: tuple[str, ...] = Field((), description="The modules it runs, if it rewrites the dataset's programs.")
    presets: dict[str, dict[str, Any]] = {}


class ParserSpec(Declaration):
    """A way from a question to its program."""

    kind = "parser"

    parser: Code = Field(description="A `Parser` subclass.")
