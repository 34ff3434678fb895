"""What does a real model lose, and invent, when it summarises its own summaries?"""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

from labkit.course.display import progress
from labkit.errors import LabkitError
from labkit.paths import DATA
from labkit.prompt.counting import count_tokens
from labkit.prompt.messages import Json

Ask = Callable[[list[Json], int], tuple[str, bool]]  # (messages, token cap) -> (reply, was it cut?)

STUDY = tomllib.loads((DATA / "conversations.toml").read_text(encoding="utf-8"))
NAMES = tuple(STUDY["conversations"])
STYLES = ("free", "structured")
SUMMARY_TOKENS = 320  # twice what the word limit needs
REPLIES: dict[str, tuple[str, bool]] = {}


def run(model: Any, names: Sequence[str] = NAMES, replies: MutableMapping[str, Any] = REPLIES) -> Json:
    """Each conversation's rounds. Every reply stays in `replies`, so after an error a new call carries on."""
    from labkit.serving.client import connect

    live = model == "live"
    server = connect(model) if live else connect(model, dtype="bfloat16", cache_bytes=2**30)
    if live:
        print("live: about {requests:,} requests, {prompt_tokens:,} tokens in all".format(**estimate(names)))
        server.announce = lambda line: None  # it would print a line for each of them

    def ask(messages: list[Json], cap: int) -> tuple[str, bool]:
        if (key := f"{server.label} {messages}") not in replies:
            # A hosted reasoning model may refuse these options, or spend the whole cap on thinking.
            options = {} if live else {"max_tokens": cap, "temperature": 0, "thinking": {"type": "disabled"}}
            reply = server.ask(messages, **options)
            if live and reply.problem:
                raise LabkitError(reply.problem)
            replies[key] = reply.text.rpartition("</think>")[2].strip(), reply.finish_reason == "length"
        return replies[key]

    return {name: _rounds(name, ask) for name in progress(names, "asking")}


def estimate(names: Sequence[str] = NAMES) -> dict[str, int]:
    """What `run` would send if every summary were ten sentences of twelve words. Nothing is sent."""
    sizes: list[int] = []

    def ask(messages: list[Json], cap: int) -> tuple[str, bool]:
        sizes.append(sum(count_tokens(message["content"]) for message in messages))
        return "This sentence stands in for one that a real model would write. " * 10, False

    for name in names:
        _rounds(name, ask)
    return {"requests": len(sizes), "prompt_tokens": sum(sizes)}


def _rounds(name: str, ask: Ask) -> list[Json]:
    conversation = STUDY["conversations"][name]
    parts, wording = conversation["parts"], STUDY["wording"][conversation["language"]]

    def choices(record: str, requests: list[str]) -> str:
        # The record comes first, so that the prefix cache serves it to every request.
        pages = [wording["page"].format(record=record, request=request) for request in requests]
        return "".join(letter(ask([_message(page)], 1)[0]) for page in pages)

    def quiz(context: str, questions: list[Json], form: str = "question") -> Json:
        requests = [wording[form].format(*question["options"], ask=question["ask"]) for question in questions]
        return {"tokens": count_tokens(context), "answers": choices(context, requests)}

    def judge(record: str, claims: list[str]) -> str:
        return choices(record, [wording["judge"].format(sentence=claim) for claim in claims])

    rounds, kept = [], dict.fromkeys(STYLES, "")
    for number, part in enumerate(parts, 1):
        so_far = "\n".join(each["text"] for each in parts[:number])
        summaries = {}
        for style in STYLES:
            history, prompt = _as_messages(part["text"], wording), wording[style]
            if number > 1:
                history, prompt = [_message(kept[style]), *history], wording["update"] + prompt
            text, cut = ask([*history, _message(prompt)], SUMMARY_TOKENS)
            summaries[style] = {"text": text, "cut": cut, "verdicts": judge(so_far, sentences(text))}
            kept[style] = wording["earlier"] + text

        contexts, questions, guessed = dict(kept), parts[0]["questions"], {}
        if number == len(parts):
            questions = [question for each in parts for question in each["questions"]]
            contexts |= {"newest": _newest(so_far, max(map(count_tokens, kept.values()))), "nothing": ""}
            guessed = {"guess": quiz("", questions, "guess")}
        said = [turn for turn in turns(so_far, wording) if turn.startswith(wording["user"])]
        anchors = wording["anchors"] + "\n".join(said)
        contexts |= {f"{label} + anchors": f"{anchors}\n\n{text}".strip() for label, text in contexts.items()}
        quizzes = {label: quiz(text, questions) for label, text in ({"full": so_far} | contexts).items()}
        controls = {truth: judge(so_far, part[truth]) for truth in ("true", "false")}
        rounds.append({"summaries": summaries, "contexts": quizzes | guessed, "controls": controls})
    return rounds


def turns(text: str, wording: Json) -> list[str]:
    return re.split("\n(?={user}|{assistant}|{tool})".format(**wording), text)


def _as_messages(text: str, wording: Json) -> list[Json]:
    """A tool's output has no call to pair with, so it keeps its label and goes as the user's."""
    return [
        _message(turn.removeprefix(wording["assistant"]), "assistant")
        if turn.startswith(wording["assistant"])
        else _message(turn.removeprefix(wording["user"]))
        for turn in turns(text, wording)
    ]


def _message(text: str, role: str = "user") -> Json:
    return {"role": role, "content": text}


def letter(reply: str) -> str:
    """The option that a reply chooses, or "?". The A of "A lease runs out" is not a choice."""
    found = re.search(r"\b(?:A(?! (?!is\b)[a-z])|[B-E])\b", reply, re.ASCII)
    return found[0] if found else "?"


def sentences(summary: str) -> list[str]:
    """Each keeps its heading, because an item means one thing under "Done" and another under "To do"."""
    heading, found = "", []
    for line in summary.replace("**", "").splitlines():
        if titled := re.match(r"(\w[^.。，:：]{0,80}[:：])(.*)", line.lstrip("# ")):
            heading, line = f"{titled[1]} ", titled[2]
        pieces = re.split(r"(?<=[.!?])\s+|(?<=[。！？])", re.sub(r"^\s*([-*]|\d+\.)\s", "", line))
        found += [heading + piece.strip() for piece in pieces if piece.strip()]
    return found


def _newest(text: str, budget_tokens: int) -> str:
    start = bisect_left(range(len(text)), True, key=lambda start: count_tokens(text[start:]) <= budget_tokens)
    return text[start:]
