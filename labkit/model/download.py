"""How does one file come from the hub? Resumed where it stopped, and given up on only when nothing arrives.

`hf_hub_download` does neither: it drops a part file when it fails, and waits for minutes on a silent server.
"""

import hashlib
import re
import shutil
from collections.abc import Callable
from contextlib import closing
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple, TypeVar

import httpx2
from huggingface_hub import get_hf_file_metadata, get_session, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import build_hf_headers, tqdm

from labkit.errors import LabkitError

Answer = TypeVar("Answer")


class HubFile(NamedTuple):
    name: str
    url: str
    commit: str
    size: int | None
    sha256: str | None  # the hub gives one for large files only


def look_up(name: str, file: str, commit: str, patience_seconds: float) -> HubFile | None:
    """What the hub says of one file of a model, or None if there is no such file."""
    url = hf_hub_url(name, file, revision=commit)
    try:
        said = _within(patience_seconds, lambda: get_hf_file_metadata(url, timeout=patience_seconds))
    except HfHubHTTPError as error:
        if error.response.status_code == 404:
            return None
        raise
    if not said.commit_hash or not re.fullmatch("[0-9a-f]{40}", said.commit_hash):
        raise LabkitError("What answers is not a model hub. It may be a web page, such as a network's login.")
    sha256 = said.etag if re.fullmatch("[0-9a-f]{64}", said.etag or "") else None
    return HubFile(file, url, said.commit_hash, said.size, sha256)


def download(remote: HubFile, target: Path, cached: Path, patience_seconds: float) -> None:
    """Make `target` the hub's file. It is replaced in one step, and only by a whole one."""
    if _has_checksum(target, remote):
        return
    part = target.with_name(f"{target.name}.{remote.commit[:8]}.part")
    if cached != target and _has_checksum(cached, remote):
        shutil.copyfile(cached, part)
    else:
        # What an earlier run left may be at fault, so then there is a second try, from nothing.
        for _ in range(2 if part.exists() else 1):
            _receive(remote, part, patience_seconds)
            if _is_whole(part, remote):
                break
            part.unlink()
        else:
            raise LabkitError(f"{target.name} arrived cut short or damaged.")
    part.replace(target)


def _receive(remote: HubFile, part: Path, patience_seconds: float) -> None:
    """A dropped connection is opened again, for as long as each try gets further than the last."""
    part.touch()
    while (held := part.stat().st_size) != remote.size:
        try:
            _append(remote, part, held, patience_seconds)
            break
        except (httpx2.ReadError, httpx2.RemoteProtocolError):
            if part.stat().st_size <= held:
                raise


def _append(remote: HubFile, part: Path, held: int, patience_seconds: float) -> None:
    headers = build_hf_headers() | {"accept-encoding": "identity"}  # a range counts the bytes as stored
    if held:
        headers["range"] = f"bytes={held}-"
    request = get_session().build_request("GET", remote.url, headers=headers, timeout=patience_seconds)
    with closing(_within(patience_seconds, lambda: get_session().send(request, stream=True))) as response:
        if response.status_code == 416:  # nothing lies beyond what we hold
            return
        start = held if response.raise_for_status().status_code == 206 else 0  # a mirror may ignore the range
        bar = tqdm(desc=remote.name, total=remote.size, initial=start, unit="B", unit_scale=True)
        with bar, part.open("ab" if start else "wb") as file:
            for chunk in response.iter_bytes():
                bar.update(file.write(chunk))


def _within(seconds: float, ask: Callable[[], Answer]) -> Answer:
    """A request's own timeout leaves out DNS and a SOCKS handshake, and starts again for each address."""
    with ThreadPool(1) as pool:  # its threads, unlike an executor's, do not hold up the program's exit
        answer = pool.apply_async(ask)
        answer.wait(seconds)
        if not answer.ready():
            raise httpx2.ReadTimeout("timed out")
        return answer.get()


def _is_whole(file: Path, remote: HubFile) -> bool:
    return _has_checksum(file, remote) if remote.sha256 else remote.size in (None, file.stat().st_size)


def _has_checksum(file: Path, remote: HubFile) -> bool:
    if not remote.sha256 or not file.is_file():
        return False
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest() == remote.sha256
