"""Every timing in docs/figures.md: `python -m benchmarks [PART ...]`, from a checkout, on an idle machine."""

import sys

from benchmarks import decoder_speed, scale, waiting
from labkit.experiments.file_questions import time_per_step
from labkit.views.text import table

USUAL = {
    "decoder": decoder_speed.main,
    "scale": scale.main,
    "commands": waiting.commands,
    "widgets": waiting.widgets,
    "course": waiting.course,
}
ON_REQUEST = {
    "course-with-model": lambda: waiting.course(run_model=True),
    "agent-1.7b": lambda: table({"run": name, **row} for name, row in time_per_step().items()),
}

if __name__ == "__main__":
    parts = USUAL | ON_REQUEST
    if set(sys.argv[1:]) - set(parts):
        sys.exit(f"Choose from {', '.join(parts)}.")
    for name in sys.argv[1:] or USUAL:
        parts[name]()
        print(flush=True)
