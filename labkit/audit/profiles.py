"""Whose rules and prices apply to a logged request? Its model's name says, or failing that its shape."""

import json
import re
from typing import Any

from labkit.errors import LabkitError
from labkit.prompt.messages import Json
from labkit.serving.prices import prices
from labkit.serving.rules import Rules, all_profiles

NAME_CHARACTERS = 200


def choose_rules(model: str, answered_as: Any, body: Json, forced: Rules | None) -> tuple[Rules, list[str]]:
    """The rules, and a note for each guess. `answered_as` is the response's name for an aliased model."""
    model, profiles = model[:NAME_CHARACTERS], all_profiles()
    names = [model.lower(), str(answered_as or "")[:NAME_CHARACTERS].lower()]
    fitting = [
        rules
        for rules in profiles.values()
        if rules.models and any(re.search(rules.models, name) for name in names)
    ]
    rules = forced or profiles.get(model) or (fitting[-1] if fitting else None)
    if rules is None:
        is_messages_api = "system" in body or re.search('"(cache_control|input_schema)":', json.dumps(body))
        rules = profiles["anthropic" if is_messages_api else "vllm"]
        guess = [f"No profile knows the model {model!r}, so it gets the {rules.name} rules. Try --profile."]
    else:
        guess = []
    if rules.prices and not guess:
        return rules, []

    at_own_price = rules.change(price_model=model.rpartition("/")[2] or "unnamed", prices=None)
    try:
        prices(at_own_price)
    except LabkitError:
        return rules, [*guess, f"No price is known for {model!r}, so it gets the {rules.name} profile's."]
    return at_own_price, guess
