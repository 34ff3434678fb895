"""Does it matter where the one changing line goes? Ten tasks under one long system prompt, in two layouts."""

import random
import secrets
from statistics import median
from typing import TYPE_CHECKING

from labkit.errors import LabkitError
from labkit.prompt.messages import Json
from labkit.serving.reply import Reply

if TYPE_CHECKING:
    from labkit.serving.client import Connection

LAYOUTS = ("variable_first", "variable_last")
OUTPUT_TOKENS = 16
# No two start alike, so that the tasks themselves share no prefix.
TASKS = (
    "Summarise the open tickets.",
    "List the late orders.",
    "Draft a refund reply.",
    "Count the unpaid invoices.",
    "Name the busiest product.",
    "Explain the shipping policy.",
    "Find the oldest account.",
    "Check the weekly report.",
    "Rank the support teams.",
    "Write a payment reminder.",
)
_VERBS = ("check", "record", "review", "report", "update", "compare")
_THINGS = ("order", "invoice", "ticket", "payment", "refund", "account")
_MOMENTS = ("send a reply", "send an answer", "close the case", "make a change", "send it on")


def rulebook(rules: int) -> str:
    pick = random.Random(0).choice
    lines = (
        f"Rule {number}: always {pick(_VERBS)} the customer {pick(_THINGS)} before you {pick(_MOMENTS)}.\n"
        for number in range(1, rules + 1)
    )
    return "".join(line + "\n" * (number % 50 == 0) for number, line in enumerate(lines, start=1))


def batch(layout: str, rules: int, tasks: int = len(TASKS), nonce: str | None = None) -> list[list[Json]]:
    """Each task's messages. The nonce is fresh by default, so that no earlier run can have warmed a cache."""
    # Spaced out, because a run of digits is a varying number of tokens and the counts should repeat.
    nonce = nonce or " ".join(str(secrets.randbelow(10**9) + 10**9))
    system = f"{nonce}\n{rulebook(rules)}"

    def messages(task: str) -> list[Json]:
        first = layout == "variable_first"
        return [
            {"role": "system", "content": f"{task}\n{system}" if first else system},
            {"role": "user", "content": "Do the task." if first else task},
        ]

    return [messages(task) for task in TASKS[:tasks]]


def run(
    server: "Connection", rules: int = 4000, tasks: int = len(TASKS), progress: bool = False
) -> dict[str, list[Reply]]:
    from tqdm import tqdm

    replies: dict[str, list[Reply]] = {}
    greedy = {} if server.endpoint else {"temperature": 0}  # current hosted models refuse a temperature
    for layout in LAYOUTS:
        requests = tqdm(batch(layout, rules, tasks), layout, disable=not progress, leave=False)
        replies[layout] = [server.ask(m, max_tokens=OUTPUT_TOKENS, **greedy) for m in requests]
    return replies


def medians(replies: list[Reply]) -> Json:
    usages = [reply.usage for reply in replies if reply.usage]
    if not usages:
        raise LabkitError("The server reported no usage, so there is nothing to compare.")
    cached = [usage.cached_tokens for usage in usages if usage.cached_tokens is not None]
    return {
        "prompt_tokens": round(median(usage.prompt_tokens for usage in usages)),
        "cached_tokens": round(median(cached)) if cached else None,
        "first_chunk_seconds": median(reply.first_chunk_seconds for reply in replies),
        "ttft_seconds": median(reply.first_token_seconds or reply.total_seconds for reply in replies),
        "total_seconds": median(reply.total_seconds for reply in replies),
    }
