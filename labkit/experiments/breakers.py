"""Which harmless-looking edits break a warm cache? Make each to an agent's next request, and see."""

import json
from collections.abc import Callable

from labkit.experiments import filler
from labkit.experiments.markers import automatic, marker
from labkit.experiments.replay import Exchange, replay
from labkit.prompt.layout import marked
from labkit.prompt.messages import Json
from labkit.serving.rules import Rules, profile
from labkit.serving.usage import Usage

TURNS = 8


def _reverse_tools(body: Json) -> None:
    body["tools"].reverse()


def _sort_json_keys(body: Json) -> None:
    body["tools"] = json.loads(json.dumps(body["tools"], sort_keys=True))


def _add_example(body: Json) -> None:
    body["messages"][0]["content"] += "\nExample: asked for a refund, check the order first."


def _change_model(body: Json) -> None:
    body["model"] += "-new"


def _insert_retrieved_text(body: Json) -> None:
    body["messages"].insert(TURNS + 1, {"role": "user", "content": "Retrieved: refunds take five days."})


def _tidy_history(body: Json) -> None:
    body["messages"][2]["content"] = body["messages"][2]["content"].replace("  ", " ")


BREAKERS: dict[str, Callable[[Json], None]] = {
    "nothing: only append": lambda body: None,
    "tools in another order": _reverse_tools,
    "JSON keys in another order": _sort_json_keys,
    "one more example": _add_example,
    "another model version": _change_model,
    "retrieved text mid-history": _insert_retrieved_text,
    "a double space tidied away": _tidy_history,
}


def request(turn: int) -> Json:
    """An agent's request at that turn: 2,000 tokens of system text, 2,000 of tools and 500 a turn."""
    messages = [{"role": "system", "content": filler.prose(2000, "You are the shop's assistant.")}]
    for number in range(1, turn + 1):
        messages.append({"role": "user", "content": filler.prose(480, f"Question {number}.")})
        messages.append({"role": "assistant", "content": "Checked.  Nothing is late."})
    return {"model": "model-1", "tools": filler.tools(2000), "messages": messages[:-1]}


def after_edit(edit: Callable[[Json], None], provider: str | Rules) -> Usage:
    """The usage of the request that follows TURNS ordinary ones, once `edit` has changed its body."""
    rules, bodies = profile(provider), [request(turn) for turn in range(1, TURNS + 2)]
    edit(bodies[-1])
    exchanges = []
    for seconds, body in enumerate(bodies):
        system, *history = body.pop("messages")
        exchanges.append(
            Exchange(seconds, [marked(system, marker(rules)), *history], body | automatic(rules))
        )
    return replay(exchanges, rules).usages[-1]
