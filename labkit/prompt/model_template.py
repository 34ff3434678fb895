"""How does a pretrained model want its prompt? Its Jinja template says, once we have written the tools."""

import json
from pathlib import Path
from typing import NoReturn

import numpy as np
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from labkit.errors import LabkitError
from labkit.prompt.messages import ChatRequest
from labkit.prompt.template import Prompt
from labkit.prompt.tokenizer import Tokenizer
from labkit.prompt.tool_text import TOOLS_INTRO, forced_opening, wrap_contents, write_tool

# A noncharacter. Slipped into a control token that a user typed, it keeps that token plain text.
SHIELD = "\ufdd0"
ROLES = {"developer": "system", "tool": "user"}


class ModelTemplate:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = Tokenizer(folder / "tokenizer.json")
        # The template is a program from the internet, so it runs in a sandbox.
        jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        try:
            config = json.loads((folder / "tokenizer_config.json").read_bytes())
            names = {key: value for key, value in config.items() if key.endswith("_token") and value}
            names = {key: v["content"] if isinstance(v, dict) else v for key, v in names.items()}
            own_file = folder / "chat_template.jinja"
            source = own_file.read_text(encoding="utf-8") if own_file.exists() else config["chat_template"]
            self._template = jinja.from_string(source, globals=names | {"raise_exception": _refuse})
            self.end_of_turn = self.tokenizer.control_ids[names["eos_token"]]
        except KeyError as missing:
            raise LabkitError(
                f"Unsupported model: tokenizer_config.json in {folder} lacks {missing}."
            ) from None
        except (OSError, ValueError, TemplateError) as error:
            raise LabkitError(f"Cannot read the chat template in {folder}: {error}") from error

    def render(self, request: ChatRequest) -> Prompt:
        wrapped = zip(request.messages, wrap_contents(request.messages), strict=True)
        turns = [(ROLES.get(m.role, m.role), before + m.text + after) for m, (before, after) in wrapped]
        if request.tools:
            tools = "\n".join([TOOLS_INTRO, *map(write_tool, request.tools)])
            system = turns.pop(0)[1] + "\n\n" if turns[0][0] == "system" else ""
            turns.insert(0, ("system", system + tools))

        control = self.tokenizer.control_pattern
        messages = [
            {"role": role, "content": control.sub(lambda found: found[0][0] + SHIELD + found[0][1:], text)}
            for role, text in turns
        ]
        try:
            text = self._template.render(messages=messages, add_generation_prompt=True)
        except TemplateError as error:
            raise LabkitError(f"The model's chat template refused these messages: {error}") from error

        # Splitting leaves text at even places and control tokens at odd ones.
        runs = [
            [self.tokenizer.control_ids[piece]]
            if odd % 2
            else self.tokenizer.encode(piece.replace(SHIELD, ""))
            for odd, piece in enumerate(control.split(text))
        ]
        return Prompt(np.concatenate([*runs, self.tokenizer.encode(forced_opening(request))], dtype=np.int32))


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
