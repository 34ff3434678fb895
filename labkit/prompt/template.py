"""How does a request become one sequence of tokens? Our own ChatML, for the toy and the simulator."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from labkit.prompt.messages import ChatRequest, Markable, Message, Tool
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


Piece = tuple[str, str, Markable | None]  # text, kind, markers


class Turn(NamedTuple):
    """A message or a section as tokens, which are the same wherever it stands."""

    runs: list[np.ndarray]
    length: int
    ends: list[tuple[int, str, Markable | None]]  # each block's end within the turn, kind and markers


Placed = tuple[int | None, Turn]  # with its index in `messages`


@dataclass(frozen=True)
class ChatML:
    tokenizer: Tokenizer = field(default_factory=bundled_tokenizer)
    order: Sequence[str] = ("system", "tools")  # what comes before the history
    settings: Sequence[str] = ()  # request options that are written into a "settings" section
    merges_system: bool = False  # whether a late system message moves up to join the first

    @property
    def end_of_turn(self) -> int:
        return self.tokenizer.control_ids["<|im_end|>"]

    def render(self, request: ChatRequest) -> Prompt:
        runs: list[np.ndarray] = []
        blocks, length = [], 0
        for index, turn in self._turns(request):
            for end, kind, markers in turn.ends:
                blocks.append(Block(length + end, kind, index, markers))
            runs += turn.runs
            length += turn.length
        opening, _ = self._frame
        runs += [opening, *map(self.tokenizer.encode, ("assistant\n", forced_opening(request)))]
        return Prompt(np.concatenate(runs), blocks)

    def tools_turn(self, tools: list[Tool]) -> Turn:
        pieces: list[Piece] = [(f"\n{write_tool(tool)}", "tools", tool) for tool in tools]
        return self._encode("tools", [(TOOLS_INTRO, "tools", None), *pieces])

    def message_turn(self, message: Message, kind: str, before: str, after: str) -> Turn:
        return self._encode(message.role, _pieces(message, kind, before, after))

    def _turns(self, request: ChatRequest) -> list[Placed]:
        sections: dict[str, list[Placed]] = {"tools": [], "system": [], "settings": []}
        history: list[Placed] = []
        if request.tools:
            sections["tools"] = [(None, self.tools_turn(request.tools))]
        if settings := request.model_dump(include=set(self.settings), exclude_defaults=True):
            turn = self._encode("settings", [(json.dumps(settings), "settings", None)])
            sections["settings"] = [(None, turn)]
        for index, (before, after) in enumerate(wrap_contents(request.messages)):
            message = request.messages[index]
            opens = message.role in ("system", "developer") and (self.merges_system or not history)
            kind = "system" if opens else "developer" if message.role == "system" else message.role
            turn = self.message_turn(message, kind, before, after)
            (sections["system"] if opens else history).append((index, turn))
        return [placed for name in self.order for placed in sections[name]] + history

    def _encode(self, role: str, pieces: list[Piece]) -> Turn:
        (opening, closing), header = self._frame, self.tokenizer.encode(f"{role}\n")
        runs, ends, length = [opening, header], [], 1 + len(header)
        for text, kind, markers in pieces:
            runs.append(tokens := self.tokenizer.encode(text))
            length += len(tokens)
            ends.append((length, kind, markers))
        return Turn([*runs, closing], length + len(closing), ends)

    @cached_property
    def _frame(self) -> tuple[np.ndarray, np.ndarray]:
        """The tokens that open every turn, and those that close it."""
        opening = [self.tokenizer.control_ids["<|im_start|>"]]
        closing = [self.end_of_turn, *self.tokenizer.encode("\n")]
        return np.array(opening, dtype=np.int32), np.array(closing, dtype=np.int32)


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
