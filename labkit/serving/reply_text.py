"""Which generated text is safe to send now? Not half a character, a stop string's start or a tool call."""

import codecs
import hashlib
from collections.abc import Iterator

from labkit.prompt.messages import ChatRequest, Function, ToolCall
from labkit.prompt.template import Template
from labkit.prompt.tool_text import CALL_OPEN, parse_calls
from labkit.serving.protocol import Finish
from labkit.serving.usage import Usage


class ReplyText:
    def __init__(self, template: Template, request: ChatRequest, opening: str = "") -> None:
        self.tokens: list[int] = []
        self.stopped = False
        self._template, self._request = template, request
        self._may_call = bool(request.tools) and request.tool_choice != "none"
        self._holds_for = [*request.stop, CALL_OPEN] if self._may_call else request.stop
        self._held = opening  # generated and not yet sent
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")  # it holds back half a character

    def add(self, token: int) -> str:
        """The text that this token makes safe to send, which may be none."""
        self.tokens.append(token)
        if token == self._template.end_of_turn:
            self.stopped = True
            return ""
        tokenizer = self._template.tokenizer
        is_control = token in tokenizer.control_ids.values()
        return "" if is_control else self._release(self._decoder.decode(tokenizer.bytes_of(token)))

    def finish(self, usage: Usage) -> Iterator[str | Finish]:
        functions = parse_calls(self._held) if self._may_call and self._held.startswith(CALL_OPEN) else []
        if not functions:
            yield self._held  # a malformed call is returned as the text it is
            yield Finish("stop" if self.stopped else "length", usage)
            return
        if not self._request.parallel_tool_calls:
            functions = functions[:1]
        yield Finish("tool_calls", usage, name_calls(functions, usage))

    def _release(self, text: str) -> str:
        self._held += text
        if found := [at for stop in self._request.stop if (at := self._held.find(stop)) >= 0]:
            self._held, self.stopped = self._held[: min(found)], True
        safe = 0
        while safe < len(self._held) and not any(self._could_be(word, safe) for word in self._holds_for):
            safe += 1
        sendable, self._held = self._held[:safe], self._held[safe:]
        return sendable

    def _could_be(self, word: str, start: int) -> bool:
        return word.startswith(self._held[start : start + len(word)])


def name_calls(functions: list[Function], usage: Usage) -> list[ToolCall]:
    """Ids that differ from call to call, yet repeat when a lesson is run again."""
    digest = hashlib.sha256(repr((usage.prompt_tokens, functions)).encode()).hexdigest()[:10]
    return [ToolCall(id=f"call_{digest}{index}", function=f) for index, f in enumerate(functions)]
