"""Finds fastText's vectors on the model hub."""

from pathlib import Path

from nmn_core.kit import say
from nmn_plugins.features.fasttext.vector_files import recognise
from nmn_schemas import NmnError, cause_of

MODEL_FILE = "model.bin"
LOOKED_AT_BYTES = 1 << 12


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
    from huggingface_hub import constants, get_session, hf_hub_url
    from huggingface_hub.errors import HTTPError, OfflineModeIsEnabled
    from huggingface_hub.utils import build_hf_headers

    address = hf_hub_url(name, MODEL_FILE)
    headers = build_hf_headers(headers={"Range": f"bytes=0-{LOOKED_AT_BYTES - 1}"})
    try:
        # A stream, since a mirror may ignore the range and send the whole file.
        with get_session().stream("GET", address, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as answer:
            if answer.is_error:
                status = answer.status_code
                raise NmnError(f"it is not a path here, and the model hub answered {status} for its {MODEL_FILE}")
            return next(answer.iter_bytes(LOOKED_AT_BYTES), b"")
    except OfflineModeIsEnabled as error:
        raise NmnError("it is neither a path here nor in the model hub's cache, and HF_HUB_OFFLINE is set") from error
    except HTTPError as error:
        raise NmnError(f"it is not a path here, and the model hub cannot be reached ({cause_of(error)})") from error
