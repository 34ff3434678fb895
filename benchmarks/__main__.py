"""Every timing in docs/figures.md: `python -m benchmarks [PART ...]`, from a checkout, on an idle machine."""

import sys

from benchmarks import browser, decoder_speed, forgetting, models, scale, waiting

USUAL = {
    "decoder": decoder_speed.main,
    "scale": scale.main,
    "commands": waiting.commands,
    "checks": waiting.checks,
    "widgets": waiting.widgets,
    "course": waiting.course,
    "browser": browser.main,
}
ON_REQUEST = {
    "models": models.main,
    "forgetting": forgetting.main,
    "course-with-model": lambda: waiting.course(run_model=True),
}

if __name__ == "__main__":
    parts = USUAL | ON_REQUEST
    if set(sys.argv[1:]) - set(parts):
        sys.exit(f"Choose from {', '.join(parts)}.")
    for name in sys.argv[1:] or USUAL:
        parts[name]()
        print(flush=True)
