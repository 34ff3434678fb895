"""What does each way of forgetting keep, and what does it cost? Every rival plays the same sessions.

Each compacts at the same moment, keeps the same head and tail, and has the same budget for what lies between.
"""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any, cast

from labkit.agent import Agent, Compaction, Notes, Workspace, coding_tools, run_call, three_layers
from labkit.agent.history import Split, context_message, from_harness
from labkit.agent.layers import INDEX_SHARE, Index, compact
from labkit.agent.reread import classify
from labkit.course.sessions import KINDS, RULES, Event, Fact, make_session
from labkit.course.shop.tasks import SYSTEM_PROMPT
from labkit.experiments.markers import automatic, marker
from labkit.experiments.replay import Exchange, replay
from labkit.language import _
from labkit.prompt.counting import count_tokens
from labkit.prompt.layout import marked
from labkit.prompt.messages import Json, text_of
from labkit.prompt.tokenizer import bundled_tokenizer
from labkit.serving.rules import profile

IN_VIEW, ONE_ACTION, LOST = PLACES = ("in view", "one action away", "lost")
SEEDS = range(100, 124)  # lower seeds were in view while three layers was designed
SECONDS_A_REQUEST = 20
MARKED = profile("anthropic")  # every request asks for caching in these words, which other rules ignore

Rival = Callable[[Workspace, Notes, int], Compaction | None]


def keeping(choose: Callable[[list[Json]], str], share: float = INDEX_SHARE) -> Rival:
    """`choose` turns all that has been dropped into one text. Over the budget, its start is cut off."""

    def rival(workspace: Workspace, notes: Notes, window: int) -> Compaction:
        dropped: dict[int, Json] = {}  # by identity: an unfinished request is among the old messages twice
        budget, tokenizer = int(share * window), bundled_tokenizer()

        def rewrite(agent: Agent, parts: Split) -> list[Json]:
            dropped.update({id(message): message for message in parts.old if not from_harness(message)})
            kept = tokenizer.encode(choose(list(dropped.values())))[-budget:]
            return [context_message(tokenizer.decode(kept)), *parts.unfinished_request]

        return Compaction(window, rewrite)

    return rival


def layered(share: float = INDEX_SHARE, /, **pieces: Any) -> Rival:
    """The library's three layers, with any of its rules, its `split` or its `triggers` replaced."""

    def rival(workspace: Workspace, notes: Notes, window: int) -> Compaction:
        policy = three_layers(workspace, window, notes)
        outer = {name: piece for name, piece in pieces.items() if name in ("split", "triggers")}
        inner = {name: piece for name, piece in pieces.items() if name not in outer}
        return replace(
            policy,
            rewrite=replace(cast(Index, policy.rewrite), budget_tokens=share * window, **inner),
            **outer,
        )

    return rival


def _without(kind: str) -> Rival:
    return layered(compact=lambda lines, *rest: compact([line for line in lines if line[0] != kind], *rest))


def written_out(message: Json) -> str:
    calls = (f"{c['function']['name']} {c['function']['arguments']}" for c in message.get("tool_calls", []))
    return " ".join([text_of(message), *calls]).strip()


def _joined(messages: Iterable[Json]) -> str:
    return "\n".join(map(written_out, messages))


def _not_results(messages: Iterable[Json]) -> list[Json]:
    return [message for message in messages if message["role"] != "tool"]


SIMPLE: dict[str, Callable[[list[Json]], str]] = {
    "the newest text": _joined,
    "the user's messages": lambda old: _joined(m for m in old if m["role"] == "user"),
    "all but tool results": lambda old: _joined(_not_results(old)),
    "the shortest of those": lambda old: _joined(sorted(_not_results(old), key=count_tokens, reverse=True)),
}
ONE_LINERS = {name: keeping(choose) for name, choose in SIMPLE.items()}
ABLATIONS = {
    "no anchors": _without("anchor"),
    "no pointers": _without("pointer"),
    "no notes": _without("note"),
    "inverted": layered(
        classify=lambda message, call: (
            {"pointer": "note", "note": "pointer"}[classify(message, call)]
            if call
            else classify(message, call)
        )
    ),
}
KEEP_EVERYTHING: Rival = lambda workspace, notes, window: None  # noqa: E731


@dataclass
class Played:
    exchanges: list[Exchange] = field(default_factory=list)
    found: list[tuple[Fact, str]] = field(default_factory=list)  # each fact, and where it was when needed
    misled: int = 0  # times that an outdated text was in view, and what replaced it was not
    compactions: int = 0

    def cents(self, provider: str) -> float:
        return 100 * sum(replay(self.exchanges, profile(provider)).dollars)


def play(rival: Rival, seed: int = 0, window: int = 12_000) -> Played:
    session = make_session(seed)
    with tempfile.TemporaryDirectory() as folder:
        for name, text in session.files.items():
            Path(folder, "project", name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, "project", name).write_bytes(text.encode())
        player = Player(Workspace(Path(folder, "project"), Path(folder, "state")), rival, window)
        for event in session.events:
            player.act(event)
    player.played.compactions = len(player.policy.rounds) if player.policy else 0
    return player.played


def with_marker(message: Json) -> Json:
    return marked(message, marker(MARKED))


class Player:
    """Follows the script. It fetches again what the request names, at a cost, and searches for nothing."""

    def __init__(self, workspace: Workspace, rival: Rival, window: int, tools: bool = True) -> None:
        self.workspace, self.notes, self.played = workspace, Notes(workspace.state), Played()
        self.policy = rival(workspace, self.notes, window)
        system = with_marker({"role": "system", "content": SYSTEM_PROMPT})
        offered = [*coding_tools(workspace), self.notes.tool] if tools else []
        self.agent = Agent(cast(Any, None), offered, [system])
        self.options = {"tools": self.agent.schemas} | automatic(MARKED)

    def act(self, event: Event) -> None:
        match event.kind:
            case "user":
                self.agent.messages.append({"role": "user", "content": event.text})
            case "answer":
                self.reply({"role": "assistant", "content": event.text})
            case "read" | "open" if event.kind == "read" or event.text not in self.view():
                self.call("read_file", {"path": event.path})
            case "edit":
                self.call("edit_file", {"path": event.path, "old": "old_rate", "new": "new_rate"}, event.text)
            case "job":
                self.call("run_job", {"name": event.path}, event.text)
            case "change":
                (self.workspace.root / event.path).write_bytes(event.text.encode())
            case "need" if event.fact:
                self.need(event.fact)

    def need(self, fact: Fact) -> None:
        view = self.view()
        actions = [("read_file", {"path": fact.path})] if fact.path and fact.path in view else []
        named_notes = re.findall(r"note \d+", view)
        actions += [
            ("search_notes", {"text": name}) for name in named_notes if fact.text in self.notes.search(name)
        ]
        place = IN_VIEW if fact.text in view else ONE_ACTION if actions else LOST
        self.played.found.append((fact, place))
        self.played.misled += bool(place != IN_VIEW and fact.replaces and fact.replaces in view)
        if place == ONE_ACTION and fact.kind not in RULES:
            self.call(*actions[0])

    def view(self) -> str:
        """What the next request will hold."""
        if self.policy:
            self.policy(self.agent)
        return _joined(self.agent.messages)

    def call(self, name: str, arguments: Json, result: str = "") -> None:
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{len(self.played.exchanges)}", "type": "function", "function": function}
        self.reply({"role": "assistant", "tool_calls": [call]})
        content = result or run_call(self.agent.tools, call)
        self.agent.messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})

    def reply(self, message: Json) -> None:
        if self.policy:
            self.policy(self.agent)
        seconds = SECONDS_A_REQUEST * len(self.played.exchanges)
        self.played.exchanges.append(Exchange(seconds, list(self.agent.messages), self.options, message))
        self.agent.messages.append(message)


def score(runs: Sequence[Played], providers: Sequence[str] = ("anthropic",)) -> Json:
    """Counts over all the runs. Cents are a mean."""
    places = Counter(place for run in runs for _fact, place in run.found)
    rules = sum(place == IN_VIEW for run in runs for fact, place in run.found if fact.kind in RULES)
    row: Json = {place: places[place] for place in PLACES} | {"rules in view": rules}
    row["misled"] = sum(run.misled for run in runs)
    for name in providers:
        row[_("cents, {provider}").format(provider=name)] = fmean(run.cents(name) for run in runs)
    return row


def lost_by_kind(runs: Sequence[Played]) -> Mapping[str, int]:
    return {
        kind: sum(f.kind == kind and place == LOST for run in runs for f, place in run.found)
        for kind in KINDS
    }
