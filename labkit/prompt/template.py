"""How does a request become one sequence of tokens? Our own ChatML, for the toy and the simulator."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from labkit.prompt.messages import ChatRequest, Markable, Message
from labkit.prompt.tokenizer import Tokenizer, bundled_tokenizer
from labkit.prompt.tool_text import TOOLS_INTRO, forced_opening, wrap_contents, write_tool


class Block(NamedTuple):
    """A tool or a content part. Its end is a place where a provider can put a breakpoint."""

    end: int
    kind: str  # tools, settings, system (the opening messages only), tool_call, or a message's role
    message: int | None = None  # its index in `messages`
    markers: Markable | None = None


@dataclass(frozen=True)
class Prompt:
    tokens: np.ndarray
    blocks: list[Block] = field(default_factory=list)


class Template(Protocol):
    @property
    def tokenizer(self) -> Tokenizer: ...

    @property
    def end_of_turn(self) -> int: ...

    def render(self, request: ChatRequest) -> Prompt: ...


Piece = tuple[str, str, Markable | None]  # one block's text, kind and markers
Turn = tuple[str, int | None, list[Piece]]  # what stands between two control tokens: role, index, pieces


@dataclass(frozen=True)
class ChatML:
    tokenizer: Tokenizer = field(default_factory=bundled_tokenizer)
    order: Sequence[str] = ("system", "tools")  # what comes before the history
    settings: Sequence[str] = ()  # request options that are written into a "settings" section
    merges_system: bool = False  # whether a late system message moves up to join the first
    strips_reasoning: bool = False  # whether reasoning from before the newest user message is left out

    @property
    def end_of_turn(self) -> int:
        return self.tokenizer.control_ids["<|im_end|>"]

    def render(self, request: ChatRequest) -> Prompt:
        encode, runs, blocks, length = self.tokenizer.encode, [], [], 0
        for role, index, pieces in self._turns(request):
            opening, closing = _frame(self.tokenizer, role)
            runs.append(opening)
            length += len(opening)
            for text, kind, markers in pieces:
                runs.append(tokens := encode(text))
                length += len(tokens)
                blocks.append(Block(length, kind, index, markers))
            runs.append(closing)
            length += len(closing)
        opening, _ = _frame(self.tokenizer, "assistant")
        return Prompt(np.concatenate([*runs, opening, encode(forced_opening(request))]), blocks)

    def _turns(self, request: ChatRequest) -> list[Turn]:
        sections: dict[str, list[Turn]] = {"tools": [], "system": [], "settings": []}
        history: list[Turn] = []
        if request.tools:
            tools: list[Piece] = [(f"\n{write_tool(tool)}", "tools", tool) for tool in request.tools]
            sections["tools"] = [("tools", None, [(TOOLS_INTRO, "tools", None), *tools])]
        if settings := request.model_dump(include=set(self.settings), exclude_defaults=True):
            sections["settings"] = [("settings", None, [(json.dumps(settings), "settings", None)])]
        messages = (
            list(_without_old_reasoning(request.messages)) if self.strips_reasoning else request.messages
        )
        for index, (before, after) in enumerate(wrap_contents(messages)):
            role = messages[index].role
            opens = role in ("system", "developer") and (self.merges_system or not history)
            kind = "system" if opens else "developer" if role == "system" else role
            (sections["system"] if opens else history).append(
                (role, index, _pieces(messages[index], kind, before, after))
            )
        return [turn for name in self.order for turn in sections[name]] + history


@lru_cache
def _frame(tokenizer: Tokenizer, role: str) -> tuple[np.ndarray, np.ndarray]:
    """The tokens that open a turn, and those that close it."""
    opening = [tokenizer.control_ids["<|im_start|>"], *tokenizer.encode(f"{role}\n")]
    closing = [tokenizer.control_ids["<|im_end|>"], *tokenizer.encode("\n")]
    return np.array(opening, dtype=np.int32), np.array(closing, dtype=np.int32)


def _without_old_reasoning(messages: list[Message]) -> Iterator[Message]:
    asked = max((index for index, message in enumerate(messages) if message.role == "user"), default=0)
    for index, message in enumerate(messages):
        yield message.model_copy(update={"reasoning_content": None}) if index < asked else message


def _pieces(message: Message, kind: str, before: str, after: str) -> list[Piece]:
    pieces: list[Piece] = []
    if isinstance(message.content, list) and message.content:
        for part in message.content:
            pieces.append((("\n" if pieces else before) + part.text, kind, part))
    elif message.content or before or not after:
        pieces.append((before + message.text, kind, None))
    if message.tool_calls:
        pieces.append((after, "tool_call", None))
    elif after:
        pieces[-1] = (pieces[-1][0] + after, kind, pieces[-1][2])
    return pieces
