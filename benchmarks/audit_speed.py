"""How much slower is the audit than only parsing the log, does it grow in line, and what does `capture` add?

    python benchmarks/audit_speed.py

Times are CPU time, after start-up. Each log is audited in a process of its own, so that its peak memory is
its own. Linux only.
"""

import json
import random
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path

from labkit.course import show_table
from labkit.paths import DATA

MODELS = ("claude-sonnet-4-6", "gpt-4o", "deepseek-flash", "gpt-5.6-terra")
AT_ONCE = 8
VOCABULARY = "the cache reads a prefix of tokens and then\n writes every new block 缓存 to memory"


def words(length: int, source: random.Random) -> str:
    return " ".join(source.choices(VOCABULARY.split(" "), k=length))


def conversation(number: int, turns: int, result_words: int) -> Iterator[dict]:
    """An agent's request bodies. Every second conversation has a clock in its system prompt."""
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


def agents() -> Iterator[dict]:
    """Interleaved conversations of 40 turns. A request is 57 kB on average."""
    for first in count(0, AT_ONCE):
        for bodies in zip(*(conversation(n, 40, 300) for n in range(first, first + AT_ONCE)), strict=True):
            yield from bodies


def small_chats() -> Iterator[dict]:
    """Chats of five turns under one system prompt. A request is 2 kB."""
    source = random.Random(0)
    system = {"role": "system", "content": words(200, source)}
    for number in count():
        messages = [system]
        for _ in range(5):
            messages.append({"role": "user", "content": words(20, source)})
            yield {"model": MODELS[number % len(MODELS)], "messages": messages}
            messages.append({"role": "assistant", "content": words(40, source)})


def unrelated_templates() -> Iterator[dict]:
    """Each request has a system prompt of its own, of 11 kB."""
    source = random.Random(0)
    while True:
        messages = [
            {"role": role, "content": words(n, source)} for role, n in (("system", 2000), ("user", 20))
        ]
        yield {"model": "gpt-4o", "messages": messages}


def parse_only(log: Path) -> int:
    with open(log, encoding="utf-8") as file:
        return sum(bool(json.loads(line)) for line in file)


def run_audit(log: Path) -> int:
    from labkit.audit import audit

    return len(audit(log).requests)


def peak_megabytes() -> int:
    """Not `ru_maxrss`, which a process inherits from the one that started it."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 // 10**6


def _timed(work: Callable[[Path], int], log: Path) -> tuple[int, float, float]:
    work(DATA / "sample_log.jsonl")  # start-up: the imports and the price list
    started = time.process_time()
    requests = work(log)
    return requests, time.process_time() - started, peak_megabytes()


def measure_log(bodies: Callable[[], Iterator[dict]], requests: int) -> dict:
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        log = Path(folder) / "log.jsonl"
        with open(log, "w", encoding="utf-8") as file:
            for seconds, body in enumerate(islice(bodies(), requests), 1_800_000_000):
                print(json.dumps({"timestamp": seconds, "request": body}), file=file)
        parsed, parse_seconds, _ = fresh.submit(_timed, parse_only, log).result()
        audited, audit_seconds, peak = fresh.submit(_timed, run_audit, log).result()
        assert audited == parsed
        return {
            "log": bodies.__name__.replace("_", " "),
            "requests": audited,
            "MB": round(log.stat().st_size / 1e6),
            "parse, ms": round(1e3 * parse_seconds),
            "audit, ms": round(1e3 * audit_seconds),
            "ratio": audit_seconds / parse_seconds,
            "microseconds a request": round(1e6 * audit_seconds / audited),
            "peak MB": peak,
        }


def measure(megabytes: float) -> dict:
    return measure_log(agents, round(megabytes * 1e6 / 57_000))


def capture_milliseconds() -> float:
    """What it adds to a request of 100 kB, against a plain client with the same in-process transport."""
    import httpx2

    from labkit.audit import capture

    body = next(
        body
        for body in conversation(0, 80, 300)
        if len(json.dumps(body, ensure_ascii=False).encode()) > 100_000
    )
    reply = {"choices": [{"message": {"content": "ok"}}], "usage": {"prompt_tokens": 25_000}}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply))

    def once(client: httpx2.Client) -> float:
        started = time.process_time()
        client.post("http://labkit.invalid/v1/chat/completions", json=body, headers={"x-api-key": "k" * 40})
        return time.process_time() - started

    with tempfile.TemporaryDirectory() as folder:
        plain, capturing = httpx2.Client(transport=transport), capture(f"{folder}/log", transport=transport)
        return 1e3 * statistics.median(once(capturing) - once(plain) for _ in range(200))


if __name__ == "__main__":
    sizes = {agents: (350, 3500), small_chats: (3000, 30_000), unrelated_templates: (100, 1000, 10_000)}
    show_table([measure_log(bodies, requests) for bodies, counts in sizes.items() for requests in counts])
    print(f"\ncapture adds {capture_milliseconds():.2f} ms to a request of 100 kB.")
