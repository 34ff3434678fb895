from collections.abc import Callable, Mapping
from typing import Any

from labkit.course.exercises import Mistake, exercise
from labkit.serving.client import connect


@exercise
def differs(is_clear: Callable[[int, int, int], bool]) -> None:
    cases = [
        ((6, 10, 32), False, "6 and 10 of 32 have overlapping intervals: a larger count is not yet evidence"),
        ((40, 14, 80), True, "40 and 14 of 80 are clearly apart; try both orders of the two counts"),
        ((14, 40, 80), True, "14 and 40 of 80 are clearly apart; try both orders of the two counts"),
        ((1, 3, 4), False, "a gap of 50 points means little on 4 questions: use the intervals, not the gap"),
        ((5000, 5500, 10_000), True, "a gap of 5 points is clear on 10,000 questions: use the intervals"),
    ]
    for counts, right, cause in cases:
        if bool(is_clear(*counts)) != right:
            raise Mistake(cause)


@exercise
def reminder(send: Callable[[list[dict[str, Any]], str, str], list[Mapping[str, Any]]]) -> None:
    server, rules = connect("sim:sglang"), "Send refunds to the Maple team."
    history: list[dict[str, Any]] = [{"role": "system", "content": f"You work at a help desk. {rules}"}]
    sent_before = 0
    for question in ("Is my lamp in stock?", "Who handles refunds?", "Thank you."):
        messages = [dict(message) for message in send(history, rules, question)]
        if question not in messages[-1]["content"] or rules not in messages[-1]["content"]:
            raise Mistake("the newest message must hold both the rules and the question")
        reply = server.ask(messages)
        assert reply.usage
        if (reply.usage.cached_tokens or 0) < sent_before:
            raise Mistake(
                "the last reminder is gone from the history, which changes the prefix: leave it there"
            )
        history.append(reply.message)
        sent_before = reply.usage.prompt_tokens
