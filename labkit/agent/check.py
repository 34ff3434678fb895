"""How is the user's check run? With a timeout, no API keys and no survivors. This is not a sandbox."""

import os
import re
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from labkit.agent.workspace import Workspace

MAX_OUTPUT_BYTES = 20_000
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|AUTH|COOKIE|_(PAT|PASS|PWD)$|^LLM_")
_SECRET_VALUE = re.compile(r"^sk-|://[^/\s]*@")  # a key under any name, or a URL with a password


def shell_check(command: str, workspace: Workspace, timeout_seconds: float = 60) -> Callable[[], str]:
    def check() -> str:
        process = subprocess.Popen(
            command,
            shell=True,  # the user wrote this command, and the model cannot add to it
            cwd=workspace.root,
            env=_environment_without_secrets(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # so that its children can be found and stopped
        )
        tail: deque[int] = deque(maxlen=MAX_OUTPUT_BYTES)
        reader = threading.Thread(target=_keep_tail, args=(process, tail), daemon=True)
        try:
            reader.start()
            code = process.wait(timeout_seconds)
            verdict = f"Check failed (exit code {code})." if code else "Check passed."
        except subprocess.TimeoutExpired:
            verdict = f"Check failed: stopped after {timeout_seconds:g} seconds."
        finally:
            _stop_with_children(process)
        reader.join(timeout=1)  # a child that left the session may hold the pipe open for ever
        output = bytes(tail).decode("utf-8", errors="replace").replace("\r\n", "\n")
        cut = "(Only the end of the output is shown.)\n" if len(tail) == MAX_OUTPUT_BYTES else ""
        return f"{verdict}\n{cut}{output.replace(f'{workspace.root}{os.sep}', '')}".rstrip()

    return check


def _environment_without_secrets() -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if not (_SECRET_NAME.search(name.upper()) or _SECRET_VALUE.search(value))
    }
    # Python trusts a cached .pyc whose source has the same size and second, as after a quick edit.
    return kept | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONIOENCODING": "utf-8"}


def _keep_tail(process: subprocess.Popen[bytes], tail: deque[int]) -> None:
    assert process.stdout
    with process.stdout as pipe:
        while chunk := os.read(pipe.fileno(), 65536):
            tail.extend(chunk[-MAX_OUTPUT_BYTES:])


def _stop_with_children(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # already gone, as Linux and macOS say it
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
