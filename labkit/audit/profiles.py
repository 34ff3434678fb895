"""Whose rules and prices apply to a logged request? Its model's name says, or failing that its shape."""

import json
import re
from contextlib import suppress
from typing import Any

from labkit.errors import LabkitError
from labkit.language import _
from labkit.prompt.messages import Json
from labkit.serving.prices import prices
from labkit.serving.rules import Rules, all_profiles, rules_for_model

NAME_CHARACTERS = 200
# What a gateway or Bedrock puts around a name, as in bedrock/us.anthropic.claude-haiku-4-5-v1:0.
AROUND_NAME = re.compile(
    r"^.*/([\w-]+\.)?(anthropic|openai)\.|^([\w-]+\.)?(anthropic|openai)\.|^.*/|-v\d(:\d)$"
)

UNKNOWN_MODEL = _("No profile knows the model {model!r}, so it gets the {profile} rules. Try --profile.")
UNKNOWN_PRICE = _("No price is known for {model!r}, so it gets the {profile} profile's.")


def choose_rules(model: str, answered_as: Any, body: Json, forced: Rules | None) -> tuple[Rules, list[str]]:
    """The rules, and a note for each guess. `answered_as` is the response's name for an aliased model."""
    names = [str(name or "unnamed")[:NAME_CHARACTERS] for name in (model, answered_as)]
    rules, notes = forced or all_profiles().get(model) or rules_for_model(*names), []
    if rules is None:
        is_messages_api = "system" in body or re.search('"(cache_control|input_schema)":', json.dumps(body))
        rules = all_profiles()["anthropic" if is_messages_api else "vllm"]
        notes = [UNKNOWN_MODEL.format(model=names[0], profile=rules.name)]
    elif rules.prices:
        return rules, []

    for name in names:
        at_own_price = rules.change(price_model=AROUND_NAME.sub("", name) or "unnamed", prices=None)
        with suppress(LabkitError):
            prices(at_own_price)
            return at_own_price, notes
    return rules, [*notes, UNKNOWN_PRICE.format(model=names[0], profile=rules.name)]
