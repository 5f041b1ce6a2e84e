"""Loads published transformers models, from the hub or a folder: never with random weights, and never their code."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError

from nmn_core.base.cache import Entry, digest
from nmn_core.base.cache_keys import stamp
from nmn_core.base.console import say
from nmn_core.base.files import NoRoomError, content_hash
from nmn_core.base.hardware import Hardware
from nmn_core.features.pickled_weights import PICKLED_WEIGHTS, converted, converted_entry
from nmn_schemas import NmnError, cause_of

_DESCRIPTIONS = ["*config.json", "tokenizer*", "vocab.*", "merges.txt", "*.model", "special_tokens_map.json"]
OTHER_WEIGHTS = (".h5", ".msgpack", ".onnx", ".pth", ".pt", ".ckpt", ".bin", ".safetensors")
HUB_SECONDS = 10
_SAFE_WEIGHTS = "model*.safetensors*"


@contextmanager
def loading(what: str, name: str, remedy: str) -> Iterator[None]:
    """Turns whatever keeps a pretrained model from loading into one message."""
    try:
        yield
    except NoRoomError:
        raise
    except (NmnError, OSError, ValueError) as error:
        raise NmnError(f"{what} {name!r} cannot be loaded: {cause_of(error).rstrip('.')}. {remedy}") from error


def _hub_cause(error: Exception) -> str:
    """The hub's own messages run to paragraphs."""
    answer = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    if answer is not None:
        return f"it is not a path here, and the model hub answered {answer.status_code}"
    if type(error).__name__ == "HFValidationError":
        return "it is neither a path here nor a name on the model hub"
    return f"it is not a path here, and the model hub cannot be reached ({cause_of(error)[:80].rstrip('.')})"


def _receipt(folder: Path) -> Entry:
    """It exists once the hub has confirmed that the folder lacks nothing."""
    return Entry("downloaded.txt", [str(folder), sorted(path.name for path in folder.iterdir())])


def quiet_transformers() -> Any:
    """transformers is imported only when needed, since it takes seconds."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


class Pretrained:
    """A model by its name on the hub, or its folder. With `what` and `remedy`, its errors say what it was for."""

    def __init__(self, name: str | Path, what: str | None = None, remedy: str = "") -> None:
        self.name, self.what, self.remedy = str(name), what, remedy

    def loading(self) -> AbstractContextManager[None]:
        return loading(self.what, self.name, self.remedy) if self.what else nullcontext()

    @cached_property
    def config(self) -> dict[str, Any]:
        """Its config.json. No weights are downloaded for this."""
        with self.loading():
            file = (self._copy_here(["config.json"], "config.json") or self._download(["config.json"])) / "config.json"
            if not file.is_file():
                raise NmnError("it is not a folder with a config.json")
            return json.loads(file.read_bytes(), object_hook=_without_code)

    def require(self, model_type: str) -> Self:
        found = self.config.get("model_type")
        with self.loading():
            if found != model_type:
                raise NmnError(f"it holds a {found} model, and not a {model_type} model")
        return self

    @cached_property
    def path(self) -> Path:
        """Its folder as published. Of a hub's model, one set of weights is downloaded."""
        with self.loading():
            for weights in (_SAFE_WEIGHTS, PICKLED_WEIGHTS):
                if folder := self._copy_here([*_DESCRIPTIONS, weights], weights):
                    return self._completed(folder, [*_DESCRIPTIONS, weights])
            say(f"Downloading {self.name} from the model hub")
            folder = self._download([*_DESCRIPTIONS, _SAFE_WEIGHTS])
            return folder if any(folder.glob(_SAFE_WEIGHTS)) else self._download([PICKLED_WEIGHTS])

    def _completed(self, folder: Path, patterns: list[str]) -> Path:
        """Another program may have fetched only some of its files, so the hub is asked once for the rest."""
        if not Path(self.name).expanduser().exists() and not _receipt(folder).exists:
            with suppress(NmnError):  # Without a network, what is here may well do.
                self._download(patterns, revision=folder.name)
        return folder

    def _download(self, patterns: list[str], revision: str | None = None) -> Path:
        from huggingface_hub import HfApi, snapshot_download
        from huggingface_hub.utils import disable_progress_bars

        try:
            HfApi().model_info(self.name, timeout=HUB_SECONDS)  # Unlike the download, this fails without a network.
            with disable_progress_bars() if revision else nullcontext():
                folder = Path(snapshot_download(self.name, revision=revision, allow_patterns=patterns))
        except Exception as error:  # The hub's client passes on the errors of whichever HTTP library it uses.
            raise NmnError(_hub_cause(error)) from error
        if patterns != ["config.json"]:
            _receipt(folder).get(Path.touch)
        return folder

    def _copy_here(self, patterns: list[str], needed: str) -> Path | None:
        """It needs no network."""
        if (folder := Path(self.name).expanduser()).exists():
            return folder
        from huggingface_hub import snapshot_download
        from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

        with suppress(LocalEntryNotFoundError, HFValidationError):
            folder = Path(snapshot_download(self.name, allow_patterns=patterns, local_files_only=True))
            return folder if any(folder.glob(needed)) else None
        return None

    @cached_property
    def weights(self) -> list[Path]:
        """Its files of weights as published: safetensors if it has them, and else torch's."""
        folder = self.path
        with self.loading():
            for pattern in (_SAFE_WEIGHTS, PICKLED_WEIGHTS):
                if found := sorted(folder.glob(pattern.removesuffix("*"))):
                    return found
            others = sorted(path.name for path in folder.glob("*") if path.suffix in OTHER_WEIGHTS)
            instead = f"; load its {others[0]} with transformers, and call save_pretrained" if others else ""
            raise NmnError(f"it has neither model.safetensors nor pytorch_model.bin{instead}")

    @property
    def conversion_bytes(self) -> int:
        """What loading it would still write to the cache."""
        is_ready = self.weights[0].suffix == ".safetensors" or converted_entry(self.path, self.weights).exists
        return 0 if is_ready else sum(file.stat().st_size for file in self.weights)

    @cached_property
    def safe_weights(self) -> list[Path]:
        """Its safetensors files. Torch's are converted into the cache first."""
        files = self.weights
        with self.loading():
            if (self.path / "adapter_config.json").exists():
                raise NmnError("it holds an adapter, which names another model to load")
            return files if files[0].suffix == ".safetensors" else [converted(self.path, files) / "model.safetensors"]

    @cached_property
    def fingerprint(self) -> str:
        """Follows the weights alone, so a copy in a folder has the same one as the hub's model."""
        files = self.weights

        def write(path: Path) -> None:
            path.write_text(digest(list(map(_sha256, files)))[:8], encoding="utf-8")

        return Entry("fingerprint.txt", stamp(files)).get(write).read_text(encoding="utf-8")

    def is_copy_of(self, name: str) -> bool:
        """Whether its weights are those of this model in the hub's cache here."""
        other = Pretrained(name)
        if not any(other._copy_here([each], each) for each in (_SAFE_WEIGHTS, PICKLED_WEIGHTS)):
            return False
        sizes = [[file.stat().st_size for file in each.weights] for each in (self, other)]
        return sizes[0] == sizes[1] and self.fingerprint == other.fingerprint

    def load(self, architecture: str, hardware: Hardware, /, **options: Any) -> Any:
        """Frozen.

        transformers fills in missing weights at random, which we refuse. `options` go to `from_pretrained`.
        """
        kind = getattr(quiet_transformers(), architecture)
        self.require(kind.config_class.model_type)
        folder = self.safe_weights[0].parent
        with self.loading():
            for index in folder.glob("model*.index.json"):
                json.loads(index.read_bytes(), object_hook=_without_code)
            try:
                model, report = kind.from_pretrained(
                    folder, use_safetensors=True, output_loading_info=True, dtype=hardware.dtype, **options
                )
            except (SafetensorError, RuntimeError) as error:
                raise NmnError(f"its weights cannot be read: {error}") from error
            if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler")):
                raise NmnError(f"it lacks {len(missing)} weights, such as {missing[0]}")
        return model.to(hardware.device).eval().requires_grad_(False)


def _without_code(fields: dict[str, Any]) -> dict[str, Any]:
    """A stranger's run holds a model folder, whose files could send transformers to a kernel on the hub or a pickle."""
    for key, value in fields.items():
        kernel = "implementation" in key and value not in (None, "eager", "sdpa")
        pickled = key == "weight_map" and not all(str(name).endswith(".safetensors") for name in value.values())
        if kernel or pickled or key in ("quantization_config", "transformers_weights", "configuration_files"):
            raise NmnError(f"its files set {key}, which can make transformers load code")
    return fields


def _sha256(file: Path) -> str:
    """The hub's cache names a large file by that, which saves reading it."""
    blob = file.resolve()
    return blob.name if blob.parent.name == "blobs" and len(blob.name) == 64 else content_hash(file)
