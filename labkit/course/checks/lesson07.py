"""Are the answers to lesson 7's exercises right?"""

from collections.abc import Callable

from labkit.course.exercises import Mistake, exercise
from labkit.prompt.messages import Json


@exercise
def one_step(step: Callable[[Json, Callable[[Json], str]], list[Json]]) -> None:
    calls = [{"id": id, "function": {"name": "grep", "arguments": "{}"}} for id in ("first", "second")]
    reply = {"role": "assistant", "content": "", "reasoning_content": "Search twice.", "tool_calls": calls}
    added = step(dict(reply), lambda call: f"result of {call['id']}")
    if not added or added[0].get("role") != "assistant":
        raise Mistake("the model's own message must come first, or the results answer no call")
    if added[0] != reply:
        raise Mistake("append the reply unchanged: some providers need its reasoning_content back")
    if len(added) != 3:
        raise Mistake("one reply can hold several calls, and each needs a result of its own")
    for call, result in zip(calls, added[1:], strict=True):
        if (result.get("role"), result.get("tool_call_id")) != ("tool", call["id"]):
            raise Mistake('a result has the role "tool", and its call\'s id as tool_call_id')
        if result.get("content") != f"result of {call['id']}":
            raise Mistake("a result's content is what run(call) returned")
    text = {"role": "assistant", "content": "Done."}
    try:
        if step(dict(text), str) != [text]:
            raise Mistake("a reply with no calls is appended alone")
    except KeyError:
        raise Mistake("a reply in plain text has no tool_calls key") from None


@exercise
def tokens_sent(total: Callable[[int, int, int], float]) -> None:
    for first, growth, requests in [(1000, 500, 40), (300, 70, 7), (50, 9, 1)]:
        got, sizes = total(first, growth, requests), [first + growth * n for n in range(requests)]
        if got == sum(sizes):
            continue
        if got in (sizes[-1], sizes[-1] + growth):
            raise Mistake("that is the size of one request, but every request resends all that came before")
        if got == sum(sizes) + growth * requests:
            raise Mistake("the first request has not grown yet")
        raise Mistake(
            f"the requests are {first}, {first + growth} and so on: {sum(sizes):,} in all, not {got}"
        )


@exercise
def near(keep: Callable[[list[str], str], list[str]]) -> None:
    for hits, mistake in [
        ((4,), "keep the hit, the line before it and the line after it"),
        ((0,), "a hit on the first line has no line before it, and index -1 is the last line"),
        ((2, 7), "there can be more than one hit"),
        ((3, 4), "lines near two hits should appear once, in order"),
        ((), "with no hit, nothing is near one"),
    ]:
        lines = [f"{'price' if n in hits else 'other'} {n}" for n in range(10)]
        if keep(list(lines), "price") != [
            x for n, x in enumerate(lines) if any(abs(n - h) <= 1 for h in hits)
        ]:
            raise Mistake(mistake)
