"""With ten times the turns, does the time grow faster than the bytes sent?"""

import json
import random
import time
from contextlib import suppress

from labkit import connect
from labkit.agent.tools import run_call
from labkit.course import show_table
from labkit.course.shop.project import generated_files
from labkit.errors import LabkitError
from labkit.experiments import long_task
from labkit.serving.rules import PROFILES


def _simulator(profile, turns):
    server, pick = connect(f"sim:{profile}", window=10**7), random.Random(turns)
    history, sent, seconds = [], 0, 0
    for _ in range(turns):
        history.append(
            {"role": "user", "content": " ".join(f"row{pick.randrange(10**6)}" for _ in range(150))}
        )
        reply = server.ask(history, cache_control={"type": "ephemeral"})
        sent, seconds = sent + len(json.dumps(history)), seconds + reply.total_seconds
        history.append(reply.message)
    return sent, seconds


def _agent(strategy, passes):
    """The 24-turn task, with its wrong prices put back before each pass. Some policies stop early."""
    run = long_task.start(seed=99, window=10**6 if strategy == "keep everything" else 24_000)
    long_task.STRATEGIES[strategy](run)
    started, turns = time.perf_counter(), 0
    with suppress(LabkitError):
        for _ in range(passes):
            for text in run.task.turns:
                run.agent.run(text)
                turns += 1
            for name, text in generated_files(99).items():
                (run.workspace.root / name).write_text(text, encoding="utf-8")
            call = {"id": "again", "function": {"name": "run_check", "arguments": "{}"}}
            result = {"role": "tool", "tool_call_id": "again", "content": run_call(run.agent.tools, call)}
            run.agent.messages += [{"role": "assistant", "tool_calls": [call]}, result]
    return sum(run.sizes), time.perf_counter() - started, turns


def main():
    def row(name, small, large):
        growth = {"x sent": large[0] / small[0], "x time": large[1] / small[1]}
        return {"what": name, "seconds": small[1], "seconds at 10x": large[1], **growth}

    _simulator("vllm", 2), _agent("three layers", 1)  # the first call loads the tokenizer and the prices
    rows = [row(f"sim:{name}, 50 turns", _simulator(name, 50), _simulator(name, 500)) for name in PROFILES]
    for name in long_task.STRATEGIES:
        small, large = _agent(name, 1), _agent(name, 10)
        rows.append(row(f"{name}, {small[2]} and {large[2]} turns", small, large))
    show_table(rows, "Through the client, in-process.")
