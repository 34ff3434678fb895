"""How does a pretrained model want its prompt? Its Jinja template says, once we have written the tools."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import numpy as np
import tokenizers
from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from labkit.errors import LabkitError
from labkit.prompt.messages import ChatRequest
from labkit.prompt.template import Prompt
from labkit.prompt.tokenizer import Tokenizer
from labkit.prompt.tool_text import TOOLS_INTRO, forced_opening, wrap_contents, write_tool

# A noncharacter. Slipped into a control token that a user typed, it keeps that token plain text.
SHIELD = "\ufdd0"
ROLES = {"developer": "system", "tool": "user"}


class HubTokenizer(Tokenizer):
    """A pretrained model's own, through the `tokenizers` library."""

    def __init__(self, file: Path) -> None:
        try:
            self._bpe = tokenizers.Tokenizer.from_file(str(file))
        except Exception as error:  # the library raises nothing more specific
            raise LabkitError(f"Cannot read the tokenizer {file}: {error}") from error
        if not isinstance(self._bpe.decoder, tokenizers.decoders.ByteLevel):
            raise LabkitError(f"Unsupported model: {file} is not a byte-level BPE tokenizer.")
        self._bpe.encode_special_tokens = True
        self._bpe.no_truncation()
        added = self._bpe.get_added_tokens_decoder()
        super().__init__(
            self._bpe.get_vocab(), {token.content: id for id, token in added.items() if token.special}
        )
        longest_first = sorted(map(re.escape, self.control_ids), key=len, reverse=True)
        self.control_pattern = re.compile(f"({'|'.join(longest_first) or '(?!)'})")

    def split(self, text: str) -> np.ndarray:
        [encoding] = self._bpe.encode_batch_fast([text], add_special_tokens=False)
        return np.array(encoding.ids, dtype=np.int32)


class ModelTemplate:
    def __init__(self, folder: Path, now: Callable[[], datetime] = datetime.now) -> None:
        """`now` is asked at each request by a template that writes the date, as SmolLM3's does."""
        self.tokenizer = HubTokenizer(folder / "tokenizer.json")
        # The template is a program from the internet, so it runs in a sandbox.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag]
        )
        jinja.globals.update(raise_exception=_refuse, strftime_now=lambda pattern: now().strftime(pattern))
        try:
            config = json.loads((folder / "tokenizer_config.json").read_bytes())
            names = {key: value for key, value in config.items() if key.endswith("_token") and value}
            names = {key: v["content"] if isinstance(v, dict) else v for key, v in names.items()}
            own_file = folder / "chat_template.jinja"
            source = own_file.read_text(encoding="utf-8") if own_file.exists() else config["chat_template"]
            self._template = jinja.from_string(source, globals=names)
            self.end_of_turn = self.tokenizer.control_ids[names["eos_token"]]
        except KeyError as missing:
            raise LabkitError(
                f"Unsupported model: tokenizer_config.json in {folder} lacks {missing}."
            ) from None
        except (OSError, ValueError, TypeError, AttributeError, TemplateError) as error:
            raise LabkitError(f"Cannot read the chat template in {folder}: {error}") from error

    def render(self, request: ChatRequest) -> Prompt:
        wrapped = zip(request.messages, wrap_contents(request.messages), strict=True)
        turns = [(ROLES.get(m.role, m.role), before + m.text + after) for m, (before, after) in wrapped]
        turns[1:] = [(self._late_system_role if role == "system" else role, text) for role, text in turns[1:]]
        if request.tools:
            tools = "\n".join([TOOLS_INTRO, *map(write_tool, request.tools)])
            system = turns.pop(0)[1] + "\n\n" if turns[0][0] == "system" else ""
            turns.insert(0, ("system", system + tools))

        control = self.tokenizer.control_pattern
        shielded = [
            (role, control.sub(lambda found: found[0][0] + SHIELD + found[0][1:], text))
            for role, text in turns
        ]
        switches = {"enable_thinking": False} if request.thinking == {"type": "disabled"} else {}
        text = self.write(shielded, **switches)

        # Splitting leaves text at even places and control tokens at odd ones.
        runs = [
            [self.tokenizer.control_ids[piece]]
            if odd % 2
            else self.tokenizer.encode(piece.replace(SHIELD, ""))
            for odd, piece in enumerate(control.split(text))
        ]
        return Prompt(np.concatenate([*runs, self.tokenizer.encode(forced_opening(request))], dtype=np.int32))

    def write(self, turns: list[tuple[str, str]], **switches: bool) -> str:
        """The template's own text for pairs of role and content."""
        messages = [{"role": role, "content": content} for role, content in turns]
        try:
            return self._template.render(messages=messages, add_generation_prompt=True, **switches)
        except TemplateError as error:
            raise LabkitError(f"The model's chat template refused these messages: {error}") from error

    @cached_property
    def _late_system_role(self) -> str:
        """SmolLM3's template drops a system message that is not the first, so there it goes as the user's."""
        return "system" if SHIELD in self.write([("user", ""), ("system", SHIELD)]) else "user"


class _GenerationTag(Extension):
    """`{% generation %}` marks the text that training learns from. In a prompt it changes nothing."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
