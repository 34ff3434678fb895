"""Does every tool call have its result, and every result its call? Hosted providers refuse it otherwise."""

from collections.abc import Iterable, Sequence

from labkit.language import _
from labkit.serving.protocol import Refusal

NO_CALL = _("{where} is a tool result that follows no call.")
NO_RESULT = _("The tool call {call} in {where} has no result.")


def check_pairs(messages: Iterable[tuple[str, Sequence[str], Sequence[str]]], adjacent: bool = True) -> None:
    """Each message is its place, the ids that it calls and those that it answers.

    Results must come straight after their calls if `adjacent`, and otherwise only at some later point.
    """
    waiting: dict[str, str] = {}
    for where, calls, results in messages:
        if adjacent and waiting and not results:
            break
        for result in results:
            if waiting.pop(result, None) is None:
                raise Refusal(NO_CALL.format(where=where), param=where)
        waiting |= dict.fromkeys(calls, where)
    for call, where in waiting.items():
        raise Refusal(NO_RESULT.format(call=call, where=where), param=where)
