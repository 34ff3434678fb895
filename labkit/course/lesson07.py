"""Lesson 7, a mini agent: its checks, and a job for the learner's loop."""

import random
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from labkit.agent import Tool, run_call
from labkit.agent.history import with_calls
from labkit.course.exercises import Exercise, Observed
from labkit.course.shop.tasks import judge
from labkit.errors import ContextOverflow
from labkit.experiments import long_task
from labkit.language import Verbatim, _
from labkit.prompt.counting import count_tokens
from labkit.prompt.messages import Json, text_of


class Job:
    """A fresh copy of the shop, 24 requests from its user, and the stand-in behind Anthropic's rules."""

    def __init__(self, window: int = 24_000, turns: int = 24) -> None:
        self._run = long_task.start(window=window)
        self.tools = [tool for tool in self._run.agent.tools if tool.name != "answer"]
        self.messages, self.notes, self.label = self._run.agent.messages, self._run.notes, self._run.label
        self.turns, self.turns_finished = self._run.task.turns[:turns], 0
        self.refusal = ""

    def ask(self, messages: list[Json], tools: list[Tool] | None = None) -> Json:
        return replace(self._run.agent, tools=tools or self.tools).ask(messages).message

    def run(self, call: Json) -> str:
        return run_call(self.tools, call)

    def on_result(self, name: str, change: Callable[[str], str]) -> None:
        """From now on, that tool's results pass through `change`."""
        [(place, tool)] = [(place, tool) for place, tool in enumerate(self.tools) if tool.name == name]
        self.tools[place] = replace(tool, run=lambda **arguments: change(tool.run(**arguments)))

    def work(self, run_turn: Callable) -> "Job":
        try:
            for text in self.turns:
                self.messages.append({"role": "user", "content": text})
                run_turn(self.messages, self.ask, self.run, 30)
                self.turns_finished += 1
        except ContextOverflow as error:
            self.refusal = str(error)
        return self

    @property
    def usages(self) -> list[Any]:
        return [reply.usage for reply in self._run.replies]

    def prices_mentioned(self) -> set[str]:
        return set(re.findall(r"FAILED (\w+)", "\n".join(map(text_of, self.messages))))

    def steps(self) -> list[Json]:
        results = [
            (Verbatim(call["function"]["name"]), count_tokens(message))
            for message, call in with_calls(self.messages)
            if call
        ]
        return [
            {"tokens sent": usage.prompt_tokens, "tool called": name, "tokens in its result": size}
            for usage, (name, size) in zip(self.usages, [*results, (_("none: it answers"), 0)], strict=False)
        ]

    def result(self) -> Json:
        task = replace(self._run.task, prices=self._run.task.prices[: len(self.turns)])
        verdict = judge(task, self._run.workspace.root)
        return {
            "cents": 100 * self._run.cost,
            "largest request": max(self._run.sizes),
            "requests": len(self._run.sizes),
            "finished": verdict.passed and not verdict.broken,
        }

    def tokens_by_source(self) -> dict[str, int]:
        sizes = Counter({"tool definitions": count_tokens([], [tool.schema for tool in self.tools])})
        for message, call in with_calls(self.messages):
            sizes[Verbatim(call["function"]["name"] if call else message["role"])] += count_tokens(message)
        return dict(sizes.most_common())


def _script(rng: random.Random, size: int) -> dict[str, Any]:
    return {
        "calls_in_each_reply": [rng.choice([1, 1, 2, 3]) for _n in range(size - 1)] + [0],
        "max_steps": rng.randint(1, size + 1),
    }


def _turn(run_turn: Callable, calls_in_each_reply: list[int], max_steps: int) -> Observed:
    messages, sent, ran = [{"role": "user", "content": "Go."}], [], []

    def ask(history: list[Json]) -> Json:
        sent.append(len(history))
        calls = [
            {"id": f"call {len(sent)}.{n}"}
            for n in range((calls_in_each_reply + [0] * len(sent))[len(sent) - 1])
        ]
        return {"role": "assistant", "content": f"Reply {len(sent)}."} | (
            {"tool_calls": calls} if calls else {}
        )

    def run(call: Json) -> str:
        ran.append(call["id"])
        return f"Result of {call['id']}."

    answer = run_turn(messages, ask, run, max_steps)
    seen = {
        "messages": messages,
        _("the number of messages in each request"): sent,
        _("the calls that were run"): ran,
    }
    return Observed(seen | {_("what it returned"): answer})


def _lines(rng: random.Random, size: int) -> dict[str, Any]:
    lines = rng.choices(["x", "x", "y", "y", "z", "z", "a cat", "dog"], k=2 * size - rng.randrange(2))
    return {"lines": lines, "words": rng.choice([["cat"], ["cat", "dog"], ["cat", "dog"], []])}


EXERCISES = {
    "run_turn": Exercise(
        _script,
        _turn,
        {
            _("The model's own reply must be appended too."): ("messages.append(reply)", "pass"),
            _("It takes one step too many. `ask` may be called `max_steps` times at most."): (
                "range(max_steps)",
                "range(max_steps + 1)",
            ),
            _("A reply can hold several calls, and each needs a result."): (
                'in reply["tool_calls"]',
                'in reply["tool_calls"][:1]',
            ),
        },
        sizes=5,
    ),
    "cut_to_hits": Exercise(
        _lines,
        mistakes={
            _("The first line always stays."): ("number == 0 or ", ""),
            _("The lines beside a hit stay too."): ("<= 1", "<= 0"),
        },
    ),
}
