"""Where is a pretrained model on this disk, and how does it get there?"""

import json
import os
from pathlib import Path

import httpx2
from huggingface_hub import constants, errors, hf_hub_download, snapshot_download

from labkit.errors import LabkitError
from labkit.model.config import from_hub_config

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "model*.safetensors",
]


class ModelUnavailable(LabkitError):
    """Not on this disk, and the hub did not supply it."""


def find_model(name: str) -> Path | None:
    """A folder, or a hub model that was fetched earlier. Never touches the network."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if (carried := os.environ.get("LABKIT_MODELS")) and (folder := _inside(Path(carried), name)).is_dir():
        return folder
    try:
        folder = Path(snapshot_download(name, allow_patterns=FILES, local_files_only=True))
    except (OSError, ValueError):
        return None
    # An interrupted download leaves the small files without the weights.
    return folder if any(folder.glob("model*.safetensors")) else None


def fetch_model(name: str, into: Path | None = None) -> Path:
    """The model's folder, downloaded with a progress bar unless it is already here."""
    if into is None and (folder := find_model(name)):
        return folder
    into = into and _inside(into, name)
    try:
        # The config comes first, so that an unsupported model costs kilobytes, not gigabytes.
        from_hub_config(json.loads(Path(hf_hub_download(name, "config.json", local_dir=into)).read_bytes()))
        return Path(snapshot_download(name, allow_patterns=FILES, local_dir=into))
    except (
        errors.HFValidationError,
        errors.RepositoryNotFoundError,
        errors.RemoteEntryNotFoundError,
    ) as error:
        raise ModelUnavailable(f"{name!r} is neither a folder nor a public model on the hub.") from error
    except (OSError, httpx2.HTTPError, errors.EntryNotFoundError) as error:
        raise ModelUnavailable(
            f"Could not download {name} from {constants.ENDPOINT} ({type(error).__name__}). "
            "Check the name and the network, set HF_ENDPOINT to a mirror, or give a folder."
        ) from error


def _inside(models: Path, name: str) -> Path:
    """Plain files in a plain folder, which survive a USB stick as the hub cache's links do not."""
    return models / name.replace("/", "--")
