"""Does a model know what day it is? Ask it just after midnight, with the time in each place or in none."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta

from tqdm import tqdm

from labkit.prompt.clock import START, VirtualClock
from labkit.prompt.context_blocks import stamp
from labkit.prompt.messages import Json
from labkit.prompt.placement import sent_messages, stored_message
from labkit.serving.client import connect


def messages_after_midnight(evening: str, placement: str, question: str) -> list[Json]:
    """A greeting at 23:50 on the date `evening`, and `question` twenty minutes later."""
    clock = VirtualClock(datetime.fromisoformat(f"{evening} 23:50").replace(tzinfo=START.tzinfo))
    history = [
        stored_message("Hello.", placement, stamp(clock.now(), "minute"), first=True),
        {"role": "assistant", "content": "Hello! How can I help?"},
    ]
    clock.advance(20 * 60)
    time = stamp(clock.now(), "minute")
    history.append(stored_message(question, placement, time, first=False))
    return sent_messages("You are a helpful assistant.", history, placement, time)


def ask(
    model: str, evenings: Sequence[str], placements: Sequence[str], question: str = "What is today's date?"
) -> list[Json]:
    server = connect(model)
    trials = [(evening, placement) for placement in placements for evening in evenings]
    rows = []
    for evening, placement in tqdm(trials, "asking", leave=False):
        messages = messages_after_midnight(evening, placement, question)
        reply = server.ask(messages, max_tokens=32, temperature=0)
        today = date.fromisoformat(evening) + timedelta(days=1)
        rows.append({"placement": placement, "evening": evening, "today": str(today), "reply": reply.text})
    return rows
