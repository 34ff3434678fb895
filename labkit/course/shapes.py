"""Is a learner's text or request of the right form? If not, one plain sentence on why."""

from typing import Any

from pydantic import ValidationError

from labkit.course.exercises import Mistake
from labkit.errors import first_problem
from labkit.language import _
from labkit.prompt.messages import ChatRequest


def checked_request(messages: Any, **fields: Any) -> ChatRequest:
    if not (isinstance(messages, list | tuple) and all(isinstance(message, dict) for message in messages)):
        raise Mistake(
            _('The messages should be a list of dicts, such as {"role": "user", "content": "Hello"}.')
        )
    try:
        request = ChatRequest.model_validate({"messages": messages, **fields})
    except ValidationError as error:
        raise Mistake(_("A provider would refuse this: {why}").format(why=first_problem(error))) from None
    parts = [
        part
        for message in messages
        if isinstance(message.get("content"), list)
        for part in message["content"]
    ]
    for part in parts:
        if set(part) - {"cache_control"} != {"type", "text"}:
            said = _('A part has "type": "text", a "text" and perhaps a marker. Yours has {keys}.')
            raise Mistake(said.format(keys=list(part)))
    for marker in (
        holder["cache_control"] for holder in (*parts, fields) if holder.get("cache_control") is not None
    ):
        if marker.get("type") != "ephemeral" or set(marker) - {"type", "ttl"}:
            said = _(
                'A marker is "cache_control": {{"type": "ephemeral"}}. Yours is "cache_control": {marker}.'
            )
            raise Mistake(said.format(marker=marker))
    if any("cache_control" in message for message in messages):
        raise Mistake(_("A marker goes on a part of a message's content, and not on the message."))
    return request


def holds(text: Any, wanted: list[str]) -> None:
    if not isinstance(text, str):
        raise Mistake(_("It should return one string. It returned {value!r}").format(value=text))
    if missing := [words for words in wanted if words.casefold() not in text.casefold()]:
        raise Mistake(_("{words!r} is missing from {text!r}").format(words=missing[0], text=text))


def lacks(text: str, unwanted: list[str]) -> None:
    if present := [words for words in unwanted if words in text]:
        raise Mistake(_("{words!r} should not be in {text!r}").format(words=present[0], text=text))
