"""Loads published transformers models, from the hub or a folder: never with random weights, and never their code."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError

from nmn_core.base.cache import cached, digest, is_cached
from nmn_core.base.console import say
from nmn_core.base.files import NoRoomError, content_hash
from nmn_core.base.hardware import Hardware
from nmn_core.base.stamps import stamp
from nmn_core.features.pickled_weights import PICKLED_WEIGHTS, converted
from nmn_schemas import NmnError, cause_of

_DESCRIPTIONS = ["*config.json", "tokenizer*", "vocab.*", "merges.txt", "*.model", "special_tokens_map.json"]
OTHER_WEIGHTS = (".h5", ".msgpack", ".onnx", ".pth", ".pt", ".ckpt", ".bin", ".safetensors")
_SAFE_WEIGHTS = "model*.safetensors*"


@contextmanager
def loading(what: str, name: str, remedy: str) -> Iterator[None]:
    """Turns whatever keeps a pretrained model from loading into one message."""
    try:
        yield
    except NoRoomError:
        raise
    except (NmnError, OSError, ValueError) as error:
        raise NmnError(f"{what} {name!r} cannot be loaded: {_cause(error)}. {remedy}") from error


def _cause(error: Exception) -> str:
    if not type(error).__module__.startswith("huggingface_hub"):
        return cause_of(error).rstrip(".")
    # The hub's own messages run to paragraphs.
    answer = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    if answer is not None:
        return f"it is not a path here, and the model hub answered {answer.status_code}"
    if isinstance(error, OSError):
        return "it is not a path here, and the model hub cannot be reached"
    return "it is neither a path here nor a name on the model hub"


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
            file = self._folder(["config.json"], "config.json") / "config.json"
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
                    return folder
            say(f"Downloading {self.name} from the model hub")
            folder = self._folder([*_DESCRIPTIONS, _SAFE_WEIGHTS], _SAFE_WEIGHTS)
            return folder if any(folder.glob(_SAFE_WEIGHTS)) else self._folder([PICKLED_WEIGHTS], PICKLED_WEIGHTS)

    def _copy_here(self, patterns: list[str], needed: str) -> Path | None:
        """It needs no network."""
        if (folder := Path(self.name).expanduser()).exists():
            return folder
        from huggingface_hub import snapshot_download
        from huggingface_hub.errors import LocalEntryNotFoundError

        with suppress(LocalEntryNotFoundError):
            folder = Path(snapshot_download(self.name, allow_patterns=patterns, local_files_only=True))
            return folder if any(folder.glob(needed)) else None
        return None

    def _folder(self, patterns: list[str], needed: str) -> Path:
        if folder := self._copy_here(patterns, needed):
            return folder
        from huggingface_hub import snapshot_download

        return Path(snapshot_download(self.name, allow_patterns=patterns))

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
        return 0 if is_cached(self._safe_folder) else sum(file.stat().st_size for file in self.weights)

    def _safe_folder(self) -> Path:
        return self.path if self.weights[0].suffix == ".safetensors" else converted(self.path, self.weights)

    @cached_property
    def fingerprint(self) -> str:
        """Follows the weights alone, so a copy in a folder has the same one as the hub's model."""
        files = self.weights

        def write(path: Path) -> None:
            path.write_text(digest(list(map(content_hash, files)))[:8], encoding="utf-8")

        return cached("fingerprint.txt", stamp(files), write).read_text(encoding="utf-8")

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
        _ = self.weights  # Its errors are worded already.
        with self.loading():
            if (self.path / "adapter_config.json").exists():
                raise NmnError("it holds an adapter, which names another model to load")
            folder = self._safe_folder()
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
