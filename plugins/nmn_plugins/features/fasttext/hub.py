"""Finds fastText's vectors on the model hub."""

from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from nmn_core.kit import say
from nmn_plugins.features.fasttext.vector_files import recognise
from nmn_schemas import NmnError

MODEL_FILE = "model.bin"
LOOKED_AT_BYTES = 1 << 12
PATIENCE_SECONDS = 10


def download(name: str) -> Path:
    """Other libraries call their gigabytes of weights model.bin too, so its first bytes are looked at first."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(here := try_to_load_from_cache(name, MODEL_FILE), str):
        return Path(here)
    if recognise(_first_bytes(name)) is None:
        raise NmnError(f"its {MODEL_FILE} on the model hub holds something else than fastText's vectors")
    say(f"Downloading {name} from the model hub")
    return Path(hf_hub_download(name, MODEL_FILE))


def _first_bytes(name: str) -> bytes:
    from huggingface_hub import constants, hf_hub_url
    from huggingface_hub.utils import build_hf_headers

    request = Request(hf_hub_url(name, MODEL_FILE), headers={"Range": f"bytes=0-{LOOKED_AT_BYTES - 1}"})
    if constants.HF_HUB_OFFLINE:
        raise NmnError("it is neither a path here nor in the model hub's cache, and HF_HUB_OFFLINE is set")
    for header, value in build_hf_headers().items():
        request.add_unredirected_header(header, value)  # The token is for the hub alone.
    try:
        with urlopen(request, timeout=PATIENCE_SECONDS) as answer:
            return answer.read(LOOKED_AT_BYTES)
    except HTTPError as error:
        raise NmnError(
            f"it is not a path here, and the model hub answered {error.code} for its {MODEL_FILE}"
        ) from error
    except OSError as error:
        raise NmnError("it is not a path here, and the model hub cannot be reached") from error
