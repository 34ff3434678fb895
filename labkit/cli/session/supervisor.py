"""Who stops the check when the agent is killed? This small program, which runs it: `supervisor.py COMMAND`.

The agent holds the other end of its standard input. However the agent ends, that pipe closes.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil


def main(command: str) -> None:
    job = _windows_job() if sys.platform == "win32" else None  # noqa: F841  (open until this process ends)
    # The user wrote this command, and the model cannot add to it.
    check = subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, start_new_session=True)

    def stop() -> None:
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        if sys.platform != "win32":  # those whose parent has ended are still in its group
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(check.pid, signal.SIGKILL)

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop()

    threading.Thread(target=watch, daemon=True).start()
    code = check.wait()
    stop()
    os._exit(code if code >= 0 else 128 - code)


def _windows_job() -> object:
    """Windows ends every process of this job with its last handle. Our own console can be UTF-8."""
    import win32api
    import win32console
    import win32job

    win32console.SetConsoleOutputCP(65001)
    job, kind = win32job.CreateJobObject(None, ""), win32job.JobObjectExtendedLimitInformation
    limits = win32job.QueryInformationJobObject(job, kind)
    limits["BasicLimitInformation"]["LimitFlags"] = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
    win32job.SetInformationJobObject(job, kind, limits)
    win32job.AssignProcessToJobObject(job, win32api.GetCurrentProcess())
    return job


if __name__ == "__main__":
    main(sys.argv[1])
