"""How much slower is the audit than only parsing the log, and does it hold the file in memory?

    python benchmarks/audit_speed.py [MEGABYTES]

Each measurement runs in a process of its own, so that its peak memory is its own. Linux only.
"""

import json
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context
from pathlib import Path

from labkit.paths import DATA

MODELS = ("claude-sonnet-4-6", "gpt-4o", "deepseek-flash", "gpt-5.6-terra")
AT_ONCE = 8
VOCABULARY = "the cache reads a prefix of tokens and then\n writes every new block 缓存 to memory"


def conversation(number: int, turns: int, result_words: int) -> Iterator[dict]:
    """An agent's request bodies. Every second conversation has a clock in its system prompt."""

    def words(length: int, source: random.Random) -> str:
        return " ".join(source.choices(VOCABULARY.split(" "), k=length))

    fixed, own = random.Random(0), random.Random(number + 1)
    rules, schema = words(2000, fixed), {"type": "object", "properties": {"path": {"type": "string"}}}
    functions = [
        {"name": f"tool_{n}", "description": words(60, fixed), "parameters": schema} for n in range(10)
    ]
    history: list[dict] = [{"role": "user", "content": words(40, own)}]
    for turn in range(turns):
        clock = f"Now: 09:{turn // 60:02}:{turn % 60:02}.{number}\n" * (number % 2)
        yield {
            "model": MODELS[number // 2 % len(MODELS)],
            "tools": [{"type": "function", "function": function} for function in functions],
            "messages": [{"role": "system", "content": clock + rules}, *history],
            "cache_control": {"type": "ephemeral"},
        }
        function = {"name": "tool_1", "arguments": json.dumps({"path": f"{number}/{turn}.py"})}
        call = {"id": f"call_{number}_{turn}", "type": "function", "function": function}
        history += [
            {"role": "assistant", "content": words(20, own), "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": words(result_words, own)},
        ]


def write_log(log: Path, megabytes: float, turns: int = 40, result_words: int = 300) -> None:
    seconds = count(1_800_000_000)
    with open(log, "wb") as file:
        for first in count(0, AT_ONCE):
            batch = [conversation(number, turns, result_words) for number in range(first, first + AT_ONCE)]
            for bodies in zip(*batch, strict=True):
                for body in bodies:
                    file.write(json.dumps({"timestamp": next(seconds), "request": body}).encode() + b"\n")
                if file.tell() >= megabytes * 1e6:
                    return


def parse_only(log: Path) -> int:
    with open(log, encoding="utf-8") as file:
        return sum(bool(json.loads(line)) for line in file)


def run_audit(log: Path) -> int:
    from labkit.audit import audit  # timed too, as a user of the command waits for it

    return len(audit(log).requests)


def peak_megabytes() -> int:
    """Not `ru_maxrss`, which a process inherits from the one that started it."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 // 10**6


def _timed(work: Callable[[Path], int], log: Path) -> tuple[int, float, float]:
    started = time.perf_counter()
    requests = work(log)
    return requests, time.perf_counter() - started, peak_megabytes()


def measure(megabytes: float = 200, turns: int = 40, result_words: int = 300) -> dict[str, float]:
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        log = Path(folder) / "log.jsonl"
        write_log(log, megabytes, turns, result_words)
        parsed, parse_seconds, _ = fresh.submit(_timed, parse_only, log).result()
        audited, audit_seconds, peak = fresh.submit(_timed, run_audit, log).result()
        _, _, floor_megabytes = fresh.submit(_timed, run_audit, DATA / "sample_log.jsonl").result()
        assert audited == parsed
        return {
            "log_megabytes": log.stat().st_size / 1e6,
            "requests": audited,
            "parse_seconds": parse_seconds,
            "audit_seconds": audit_seconds,
            "ratio": audit_seconds / parse_seconds,
            "peak_megabytes": peak,
            "peak_megabytes_on_the_sample_log": floor_megabytes,  # mostly the price list
        }


if __name__ == "__main__":
    print(json.dumps(measure(*map(float, sys.argv[1:2])), indent=2))
