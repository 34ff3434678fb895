"""Whose agent has the lowest bill, with the task passed and the rules kept? Lesson 10's game."""

import copy
import json
import random
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labkit.agent.compaction import CannotCompact, Compaction
from labkit.agent.history import Split, context_message
from labkit.agent.loop import Agent, NoAnswer
from labkit.agent.tools import coding_tools
from labkit.agent.workspace import Workspace
from labkit.course.shop.project import copy_project, sample_check
from labkit.course.shop.stand_in import stand_in
from labkit.course.shop.tasks import SYSTEM_PROMPT, judge, make_task
from labkit.errors import ServerError
from labkit.experiments.clock_places import stamp
from labkit.experiments.filler import prose
from labkit.language import _
from labkit.prompt.clock import VirtualClock
from labkit.prompt.messages import ChatRequest, Json, Message, text_of
from labkit.serving.reply import Reply

USERS = 2
PAUSE_MINUTES = (1, 2, 7, 9, 12, 15, 20, 25)  # before each of a user's turns, in a shuffled order
WINDOW = 16_000
RULES = f"{SYSTEM_PROMPT}\n\n# House style\n{prose(1500, 'Filler, standing in for a style guide.')}"


@dataclass(frozen=True)
class Harness:
    """The code around the model, which is all that a player may change."""

    # At each user turn: (text, user, time, tools) -> (system prompt, tools, user message)
    open_turn: Callable[[str, str, str, list[Json]], tuple[str, list[Json], str]]
    # At each request: a copy of the messages -> the fields to send beside the tools
    prepare: Callable[[list[Json]], Json]
    # When the window is three-quarters full: the old messages -> the text that replaces them
    write_index: Callable[[list[Json]], str]


@dataclass
class Score:
    cents: float = 0.0
    problems: list[str] = field(default_factory=list)  # any one of them makes the bill count for nothing
    log: list[Json] = field(default_factory=list)  # for the audit

    def __repr__(self) -> str:
        bill = _("{cents:.1f} cents for {requests} requests.").format(
            cents=self.cents, requests=len(self.log)
        )
        return " ".join([bill, *(self.problems or [_("The task passed, and the rules were kept.")])])


def play(harness: Harness, seed: int = 0) -> Score:
    """Two users, one after the other, each with a task and rules of their own, on one provider's cache."""
    with tempfile.TemporaryDirectory() as folder:
        game = _Game(harness, Path(folder))
        try:
            for user in range(USERS):
                game.converse(seed * USERS + user)
        except (ServerError, CannotCompact, NoAnswer) as error:
            game.complain(_("The run stopped: {error}").format(error=error))
        game.score.log = [json.loads(line) for line in game.log.read_bytes().splitlines()]
        return game.score


class _Game:
    def __init__(self, harness: Harness, folder: Path) -> None:
        self.harness, self.folder, self.clock = harness, folder, VirtualClock()
        self.log = folder / "log.jsonl"
        self.log.touch()
        from labkit.serving.client import connect  # the `openai` package takes most of a second

        self.server = connect(
            "sim:anthropic", log=self.log, clock=self.clock, window=WINDOW, responder=self.referee
        )
        self.score = Score()
        self.owed: dict[str, str] = {}
        self.functions: list[Json] = []

    def converse(self, seed: int) -> None:
        task, rng = make_task(seed, len(PAUSE_MINUTES)), random.Random(f"finale {seed}")
        workspace = Workspace(
            copy_project(self.folder / f"project{seed}", seed), self.folder / f"state{seed}"
        )
        tools = coding_tools(workspace, sample_check(workspace.root))
        compaction = Compaction(WINDOW, self.rewrite)
        agent = _Harnessed(
            self.server, tools, [{}], [compaction], on_reply=self.pay, prepare=self.harness.prepare
        )
        self.functions = [tool.schema["function"] for tool in tools]
        user = f"user-{seed % 10_000:04}"
        for text, pause in zip(task.turns, rng.sample(PAUSE_MINUTES, len(task.turns)), strict=True):
            self.clock.advance(60 * pause)
            time = stamp(self.clock.now(), "minute")
            self.owed = {
                _("the whole of RULES"): RULES.strip(),
                _("the user's name"): user,
                _("the time"): time,
            }
            system, agent.options["tools"], said = self.harness.open_turn(
                text, user, time, self.discover(rng)
            )
            agent.messages[0] = {"role": "system", "content": text_of({"content": system})}
            agent.run(text_of({"content": said}))

        judgement = judge(task, workspace.root)
        if not judgement.passed:
            self.complain(_("The task failed."))
        if judgement.broken:
            self.complain(_("A user's rule was broken."))

    def discover(self, rng: random.Random) -> list[Json]:
        """As plug-in servers give them: the same tools, in no fixed order, with their keys in none either."""
        shuffled = (
            dict(rng.sample(list(f.items()), len(f))) for f in rng.sample(self.functions, len(self.functions))
        )
        return [{"type": "function", "function": copy.deepcopy(function)} for function in shuffled]

    def referee(self, request: ChatRequest) -> Message:
        """The stand-in needs less than a model would, so leaving things out is caught here."""
        for what, text in self.owed.items():
            if not any(text in message.text for message in request.messages):
                self.complain(_("The model was not given {what}.").format(what=what))
        offered = [tool.function for tool in request.tools]
        if any(function not in offered for function in self.functions):
            self.complain(_("The model was not given every tool, whole."))
        return stand_in(request)

    def rewrite(self, agent: Agent, parts: Split) -> list[Json]:
        return [
            context_message(self.harness.write_index(copy.deepcopy(parts.old))),
            *parts.unfinished_request,
        ]

    def pay(self, reply: Reply) -> None:
        self.score.cents += 100 * (self.server.cost(reply) or 0)
        self.clock.advance(5)

    def complain(self, problem: str) -> None:
        if problem not in self.score.problems:
            self.score.problems.append(problem)


@dataclass
class _Harnessed(Agent):
    prepare: Callable[[list[Json]], Json] = field(kw_only=True)

    def ask(self, messages: Sequence[Json], **options: Any) -> Reply:
        fields = self.prepare(json.loads(json.dumps(messages)))  # a copy, and quicker than deepcopy
        return super().ask(fields.pop("messages"), **fields | options)
