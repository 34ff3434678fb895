"""Where is a pretrained model on this disk, and how does it get there? Only a copy that loads counts."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import filelock
import httpx2
from huggingface_hub import constants, errors, try_to_load_from_cache
from huggingface_hub.utils import WeakFileLock, validate_repo_id

from labkit.errors import LabkitError
from labkit.model.checkpoint import read_config, weight_files
from labkit.model.download import download, look_up
from labkit.prompt.model_template import ModelTemplate

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FIRST_ANSWER_SECONDS = 30
# A mirror may have to fetch a large file itself before it sends the first byte.
PATIENCE_SECONDS = max(FIRST_ANSWER_SECONDS, constants.HF_HUB_DOWNLOAD_TIMEOUT)
INDEX = "model.safetensors.index.json"


class ModelUnavailable(LabkitError):
    """No copy on this disk loads, and the hub did not supply one."""


def check_model(folder: Path) -> Path:
    """`folder`, or an error that says why it would not load. The weights themselves are not read."""
    weight_files(folder, read_config(folder))
    if "Hello" not in ModelTemplate(folder).write([("user", "Hello")]):
        raise LabkitError(f"The chat template in {folder} leaves out the messages.")
    return folder


def find_model(name: str) -> Path | None:
    """A folder, or a hub model that was fetched earlier. Never touches the network."""
    if (folder := Path(name).expanduser()).is_dir():
        return check_model(folder)
    for folder, repair in _copies(name):
        try:
            return check_model(folder)
        except LabkitError as error:
            print(f"{error}\nThis copy is not used. To repair it: {repair}", file=sys.stderr)
    return None


def fetch_model(name: str, into: Path | None = None, patience_seconds: float = PATIENCE_SECONDS) -> Path:
    """The model's folder, downloaded unless it is already here. Patience is with silence, not slowness."""
    if into is None and (folder := find_model(name)):
        return folder
    if into:
        if Path(name).expanduser().is_dir():
            raise LabkitError(f"{name} is a folder of your own. A kit takes a model's name on the hub.")
        with suppress(LabkitError):
            return check_model(_inside(into, name))
    try:
        return _download_model(name, into, patience_seconds)
    except errors.HFValidationError as error:
        raise ModelUnavailable(f"{name!r} is neither a folder nor a model's name on the hub.") from error
    except Exception as error:  # proxies, TLS and the hub's client each raise kinds of their own
        raise ModelUnavailable(
            f"Could not download {name} from {constants.ENDPOINT}. {_cause(error)}\n"
            "Check the name and the network, set HF_ENDPOINT to a mirror, or give a folder."
        ) from error


def _download_model(name: str, into: Path | None, patience_seconds: float) -> Path:
    validate_repo_id(name)
    print(f"Fetching {name} from {constants.ENDPOINT}", file=sys.stderr)
    config = look_up(name, "config.json", "main", min(patience_seconds, FIRST_ANSWER_SECONDS))
    if not config:
        raise LabkitError("It has no model of that name.")
    # The hub's own cache layout, so that `transformers` and labkit share one copy.
    repository = Path(constants.HF_HUB_CACHE, "models--" + name.replace("/", "--"))
    snapshot = repository / "snapshots" / config.commit
    folder = _inside(into, name) if into else snapshot
    folder.mkdir(parents=True, exist_ok=True)

    # Files are asked for by name, because many mirrors have no working /api to list them.
    def get(file: str) -> bool:
        if remote := look_up(name, file, config.commit, patience_seconds):
            download(remote, folder / file, snapshot / file, patience_seconds)
        return remote is not None

    with WeakFileLock(folder / ".lock", timeout=patience_seconds):
        for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
            get(file)
        # These come first, so that an unsupported model costs megabytes, not gigabytes.
        read_config(folder)
        ModelTemplate(folder)
        if not get("model.safetensors") and get(INDEX):
            for shard in _shards(folder / INDEX):
                get(shard)
        check_model(folder)
        if not into:
            (repository / "refs").mkdir(exist_ok=True)
            (repository / "refs" / "main").write_text(config.commit)
    return folder


def _shards(index: Path) -> list[str]:
    """The index comes from the internet, so a name that could lead out of the folder is left out."""
    names = set(json.loads(index.read_bytes())["weight_map"].values())
    return sorted(name for name in names if re.fullmatch(r"model[\w.-]*\.safetensors", name))


def _copies(name: str) -> Iterator[tuple[Path, str]]:
    """The kit's copy and the hub cache's, each with the command that repairs it."""
    if (kit := os.environ.get("LABKIT_MODELS")) and (folder := _inside(Path(kit), name)).is_dir():
        yield folder, f'labkit fetch {name} --into "{kit}"'
    with suppress(OSError, ValueError):  # not a hub name, or a damaged cache
        if isinstance(config := try_to_load_from_cache(name, "config.json"), str):
            yield Path(config).parent, f"labkit fetch {name}"


def _inside(models: Path, name: str) -> Path:
    """Plain files in a plain folder, which survive a USB stick as the hub cache's links do not."""
    return models / name.replace("/", "--")


def _cause(error: Exception) -> str:
    match error:
        case errors.RepositoryNotFoundError():
            return "It has no public model of that name."
        case errors.HfHubHTTPError() | httpx2.HTTPStatusError():
            return f"It answered {error.response.status_code} {error.response.reason_phrase}."
        case httpx2.TimeoutException():
            return "It went silent."
        case filelock.Timeout():
            return "Another program is downloading it."
        case LabkitError():
            return str(error)
    return f"{type(error).__name__}: {error}"
