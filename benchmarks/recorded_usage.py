"""Do the rules predict what providers really reported?

    python benchmarks/recorded_usage.py FOLDER

FOLDER holds `PROVIDER/*.jsonl`, logs with real usage, and optionally Mooncake traces in `traces/`.
docs/audit.md gives the method and the results.
"""

import math
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labkit.audit import audit
from labkit.audit.reader import Remarks, read_log
from labkit.course import show_table
from labkit.prefix.cache import PrefixCache
from labkit.serving.rules import profile

BLOCK_TOKENS = 512
CAPACITIES = (math.inf, 5859)  # in blocks; the second is three million tokens
OWN_TOOLS = (None, "function", "custom")

# The baseline: any token shared with any earlier prompt is a hit, for ever. Its counts are scaled alike.
LONGEST_PREFIX = profile("sglang").change(name="longest prefix", held_back_tokens=0)


@dataclass(frozen=True)
class Case:
    provider: str
    name: str
    cause: str
    reported: int
    predicted: int
    baseline: int
    tolerance: float

    def is_near(self, tokens: int) -> bool:
        return abs(tokens - self.reported) <= self.tolerance


def cases(log: Path) -> list[Case]:
    """Every request with a reported count, but the file's first and those that use server-side tools."""
    records = {place.line: record for place, record in read_log(log, Remarks())}
    # Without the counts of generated tokens, the baseline matches prompts alone.
    prompts_only = [_without_reply(record) for record in records.values()]
    found = []
    for row, plain in zip(
        audit(log).requests[1:], audit(prompts_only, LONGEST_PREFIX).requests[1:], strict=True
    ):
        tools = records[row.line]["request"].get("tools") or []
        if row.reported_cached is None or any(tool.get("type") not in OWN_TOOLS for tool in tools):
            continue
        tolerance = max(profile(row.profile).step_tokens, 0.02 * row.prompt_tokens)
        name = f"{log.stem}:{row.line}"
        counts = row.reported_cached, row.predicted_cached, plain.predicted_cached
        found.append(Case(log.parent.name, name, row.cause, *counts, tolerance))
    return found


def _without_reply(record: dict) -> dict:
    usage = (record.get("response") or {}).get("usage") or {}
    return record | {"response": {"usage": usage | {"completion_tokens": 0}}}


def replay_trace(trace: Path, capacity_blocks: float) -> dict:
    """A trace names each 512-token block by an id, so the ids go through the cache in place of tokens."""
    cache, hits, lengths = PrefixCache(capacity_blocks), [], []
    for _, request in read_log(trace, Remarks()):
        blocks = np.array(request["hash_ids"])
        hits.append(min(cache.match(blocks).length * BLOCK_TOKENS, request["input_length"]))
        lengths.append(request["input_length"])
        cache.store(blocks)
    return {
        "capacity, blocks": "no limit" if math.isinf(capacity_blocks) else f"{capacity_blocks:,}",
        "requests": len(lengths),
        "mean input": round(np.mean(lengths)),
        "hits by token": f"{sum(hits) / sum(lengths):.1%}",
        "mean of requests": f"{np.mean(np.divide(hits, lengths)):.1%}",
    }


def main(folder: Path) -> None:
    traces = sorted(folder.glob("traces/*.jsonl"))
    every = [case for log in sorted(folder.glob("*/*.jsonl")) if log not in traces for case in cases(log)]
    if not every and not traces:
        sys.exit(f"{folder} holds no PROVIDER/*.jsonl with reported usage.")
    groups = defaultdict(list)
    for case in every:
        groups[case.provider].append(case)
    show_table(
        {
            "provider": provider,
            "requests": len(group),
            "rules near": sum(case.is_near(case.predicted) for case in group),
            "rules exact": sum(case.predicted == case.reported for case in group),
            "baseline near": sum(case.is_near(case.baseline) for case in group),
            "baseline exact": sum(case.baseline == case.reported for case in group),
        }
        for provider, group in (groups | {"all": every}).items()
    )
    misses = [case for case in every if not case.is_near(case.predicted)]
    show_table(
        (
            {"request": c.name, "reported": c.reported, "predicted": c.predicted, "cause": c.cause}
            for c in misses
        ),
        "\nNot within the larger of one step and 2% of the prompt",
    )
    for trace in traces:
        show_table((replay_trace(trace, capacity) for capacity in CAPACITIES), f"\n{trace.name}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
