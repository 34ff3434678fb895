"""Can a small real model drive the agent loop? Twenty questions about a folder, each in a fresh history."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from labkit.agent.briefing import SMALL_MODEL_OPTIONS, briefing
from labkit.agent.loop import Agent, NoAnswer
from labkit.agent.tools import reading_tools
from labkit.agent.workspace import Workspace
from labkit.course.display import progress
from labkit.paths import DATA
from labkit.prompt.messages import Json
from labkit.serving.client import Connection, connect
from labkit.serving.reply import Reply

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
QUIZ = tomllib.loads((DATA / "file_questions.toml").read_text(encoding="utf-8"))
MAX_STEPS, REPLY_TOKENS = 4, 48
CACHE_BYTES = 2**30  # about 2,700 of the 1.7B's tokens


@contextmanager
def quiz_folder() -> Iterator[Workspace]:
    with TemporaryDirectory() as folder:
        root = Path(folder, "project")
        for name, text in QUIZ["files"].items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="utf-8")
        yield Workspace(root, Path(folder, "state"))


def ask(server: Connection, workspace: Workspace, question: str) -> tuple[str | None, list[Reply]]:
    """The answer, or None if the steps ran out, and the reply at each step."""
    replies: list[Reply] = []
    agent = Agent(
        server,
        reading_tools(workspace),
        briefing(workspace, with_examples=True),
        max_steps=MAX_STEPS,
        options=SMALL_MODEL_OPTIONS | {"max_tokens": REPLY_TOKENS},
        on_reply=replies.append,
    )
    try:
        return agent.run(question), replies
    except NoAnswer:
        return replies[-1].text or None, replies  # a reply cut at REPLY_TOKENS still counts


def is_right(answer: str | None, expected: str) -> bool:
    """The expected words stand whole in the answer: 6 is not found in 16, 6.5 or 2.6."""
    whole = rf"(?<!\w)(?<!\d\.){re.escape(expected)}(?!\w|\.\d)"
    return bool(re.search(whole, answer or "", re.IGNORECASE))


def run(model: str = MODEL, questions: str = "scored") -> list[Json]:
    server, rows = connect(model, cache_bytes=CACHE_BYTES), []
    with quiz_folder() as workspace:
        for question, expected in progress(QUIZ[questions].items(), "asking"):
            answer, replies = ask(server, workspace, question)
            row = {"question": question, "expected": expected, "answer": answer}
            rows.append(row | {"right": is_right(answer, expected), "steps": list(map(_step, replies))})
    return rows


def _step(reply: Reply) -> Json:
    assert reply.usage  # the engine always reports it
    calls = [call["function"] for call in reply.message.get("tool_calls", [])]
    return {
        "tool": calls[0]["name"] if calls else None,
        "arguments": calls[0]["arguments"] if calls else reply.text,
        "prompt_tokens": reply.usage.prompt_tokens,
        "cached_tokens": reply.usage.cached_tokens,
        "completion_tokens": reply.usage.completion_tokens,
    }
