"""Loads published transformers models, from the hub or a folder, and never with random weights."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from nmn_core.cache import digest
from nmn_core.files import NoRoomError, content_hash
from nmn_core.hardware import Hardware
from nmn_schemas import NmnError
from nmn_schemas.errors import explain

MODEL_FILES = ("*config.json", "tokenizer*.json", "vocab.txt", "special_tokens_map.json", "model*.safetensors*")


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
        return explain(error).rstrip(".")
    # The hub's own messages run to paragraphs.
    answer = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    if answer is not None:
        return f"it is not a path here, and the model hub answered {answer.status_code}"
    if isinstance(error, OSError):
        return "it is not a path here, and the model hub cannot be reached"
    return "it is neither a path here nor a name on the model hub"


def locate(name: str) -> Path:
    """A folder, or a model from the hub without its pickled or duplicate weights. A copy here needs no network."""
    if (folder := Path(name).expanduser()).exists():
        return folder
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    with suppress(LocalEntryNotFoundError):
        path = Path(snapshot_download(name, allow_patterns=list(MODEL_FILES), local_files_only=True))
        if any(path.glob("*.safetensors")):
            return path
    return Path(snapshot_download(name, allow_patterns=list(MODEL_FILES)))


def weights_digest(path: Path) -> str:
    """Follows the weights alone, so a copy in a folder has the same one as the hub's model."""
    digests = list(map(content_hash, sorted(path.glob("model*.safetensors"))))
    if not digests:
        raise NmnError("it has no model.safetensors")
    return digest(digests)[:8]


def quiet_transformers() -> Any:
    """transformers is imported only when needed, since it takes seconds."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def frozen_model(path: Path, architecture: str, hardware: Hardware, **options: Any) -> Any:
    """transformers fills in missing weights at random, which we refuse. `options` go to `from_pretrained`."""
    transformers = quiet_transformers()
    kind = getattr(transformers, architecture)
    if not (path / "config.json").is_file():
        raise NmnError("it is not a folder with a config.json")
    _refuse_code(path)
    found = transformers.PretrainedConfig.get_config_dict(path)[0].get("model_type")
    if found != kind.config_class.model_type:
        raise NmnError(f"it holds a {found} model, and not a {architecture}")
    try:
        model, report = kind.from_pretrained(
            path, use_safetensors=True, output_loading_info=True, dtype=hardware.dtype, **options
        )
    except (SafetensorError, RuntimeError) as error:
        raise NmnError(f"its weights cannot be read: {error}") from error
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler")):
        raise NmnError(f"it lacks {len(missing)} weights, such as {missing[0]}")
    return model.to(hardware.device).eval().requires_grad_(False)


def _refuse_code(path: Path) -> None:
    """A stranger's run holds a model folder, whose files could send transformers to a kernel on the hub or a pickle."""

    def checked(fields: dict[str, Any]) -> dict[str, Any]:
        for key, value in fields.items():
            kernel = "implementation" in key and value not in (None, "eager", "sdpa")
            pickled = key == "weight_map" and not all(str(name).endswith(".safetensors") for name in value.values())
            if kernel or pickled or key in ("quantization_config", "transformers_weights", "configuration_files"):
                raise NmnError(f"its files set {key}, which can make transformers load code")
        return fields

    if (path / "adapter_config.json").exists():
        raise NmnError("it holds an adapter, which names another model to load")
    for file in [path / "config.json", *path.glob("*.index.json")]:
        json.loads(file.read_bytes(), object_hook=checked)
