"""How is the user's check run? With a timeout, no API keys and no survivors. This is not a sandbox."""

import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import IO

from labkit.agent.masking import secret_environment
from labkit.agent.workspace import Workspace

MAX_OUTPUT_BYTES = 20_000
SUPERVISOR = Path(__file__).with_name("supervisor.py")


def shell_check(command: str, workspace: Workspace, timeout_seconds: float = 60) -> Callable[[], str]:
    def check() -> str:
        process = subprocess.Popen(
            [sys.executable, "-P", SUPERVISOR, command],
            cwd=workspace.root,
            env=_environment_without_secrets(),
            stdin=subprocess.PIPE,  # when this closes, for whatever reason, the supervisor stops the check
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # a signal to the agent's terminal must leave the supervisor alive
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert process.stdin
        tail: deque[int] = deque(maxlen=MAX_OUTPUT_BYTES)
        reader = threading.Thread(target=_keep_tail, args=(process.stdout, tail), daemon=True)
        try:
            reader.start()
            code = process.wait(timeout_seconds)
            verdict = f"Check failed (exit code {code})." if code else "Check passed."
        except subprocess.TimeoutExpired:
            verdict = f"Check failed: stopped after {timeout_seconds:g} seconds."
        finally:
            process.stdin.close()
            process.wait()
        reader.join(timeout=1)  # a daemon that got away may hold the pipe open for ever
        output = bytes(tail).decode("utf-8", errors="replace").replace("\r\n", "\n")
        if len(tail) == MAX_OUTPUT_BYTES:
            # The first word goes too: it may be the end of a secret, which could no longer be recognised.
            output = " ".join(["(Only the end of the output is shown.)\n", *output.split(maxsplit=1)[1:]])
        return f"{verdict}\n{output.replace(f'{workspace.root}{os.sep}', '')}".rstrip()

    return check


def _environment_without_secrets() -> dict[str, str]:
    secrets = secret_environment()
    kept = {name: value for name, value in os.environ.items() if name not in secrets}
    # Python trusts a cached .pyc whose source has the same size and second, as after a quick edit.
    return kept | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONIOENCODING": "utf-8"}


def _keep_tail(pipe: IO[bytes], tail: deque[int]) -> None:
    with pipe:
        while chunk := os.read(pipe.fileno(), 65536):
            tail.extend(chunk[-MAX_OUTPUT_BYTES:])
