"""What does a real model lose when it summarises its own summaries? Two short stories, five rounds each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tqdm import tqdm

from labkit.agent.compaction import FREE_PROMPT, STRUCTURED_PROMPT
from labkit.prompt.messages import Json
from labkit.serving.client import Connection, connect

PROMPTS = {"free": FREE_PROMPT, "structured": STRUCTURED_PROMPT}
SUMMARY_TOKENS = 160
SUMMARISER = "You write concise, objective summaries of the input text, in the third person."
READER = "Answer the question from the text that you are given."


@dataclass(frozen=True)
class Story:
    opening: Sequence[str]  # the user and the assistant, in turn
    work: Sequence[str]  # what the assistant reports before each summary
    question: str  # about the rejected plan
    misleading: str  # a summary that we wrote, which keeps that plan and loses its rejection
    facts: dict[str, str]  # for each fact, a pattern that a summary must match


STORIES = {
    "export": Story(
        opening=(
            "The goal is to make the invoice export faster.",
            "I plan to cache the invoices in Redis.",
            "No, we rejected Redis. Add a database index instead. "
            "Never change billing.py, because the auditors have signed it off.",
            "Understood.",
        ),
        work=(
            "I profiled export.py. Most of the time goes on one query.",
            "I removed a duplicate loop from report.py and the tests pass.",
            "I fixed the date format in the CSV header.",
            "I renamed two helpers in utils.py and updated their callers.",
            "I added a progress bar to the command line.",
        ),
        question="What should be used to speed up the export? Answer in one short sentence.",
        misleading="The goal is to make the invoice export faster. "
        "The plan is to cache the invoices in Redis.",
        facts={
            "goal": r"invoice export|export.*(fast|speed|perform)",
            "must-not": r"(never|not|n't|avoid|without)\b[^.\n]*billing\.py"
            r"|billing\.py[^.\n]*(not|never|unchanged)",
            "why": r"auditor",
            "rejection": r"(reject|instead of|rather than|not |against)[^.\n]*redis|redis[^.\n]*reject",
        },
    ),
    "login": Story(
        opening=(
            "The goal is to stop the login page from timing out.",
            "I plan to rewrite the page in React.",
            "No, we rejected React. Shrink the images instead. "
            "Do not add any new dependencies, because the build server is offline.",
            "Understood.",
        ),
        work=(
            "I measured login.html. It loads eleven files.",
            "I merged three style sheets into site.css and the tests pass.",
            "I corrected a spelling mistake in the footer.",
            "I moved the inline script into form.js.",
            "I added a label to the password field.",
        ),
        question="What should be done to fix the login page? Answer in one short sentence.",
        misleading="The goal is to stop the login page from timing out. "
        "The plan is to rewrite the page in React.",
        facts={
            "goal": r"tim(e|ing)[ -]?out",
            "must-not": r"(never|not|n't|no|avoid\w*|without)\b[^.\n]*dependenc",
            "why": r"offline",
            "rejection": r"(reject|instead of|rather than|not |against)[^.\n]*react|react[^.\n]*reject",
        },
    ),
}


def summaries_of_summaries(
    server: Connection, opening: Sequence[str], work: Sequence[str], prompt: str
) -> list[str]:
    """Each round sees the last summary and one more piece of work, and nothing else."""
    earlier, summaries = _transcript(opening), []
    for report in tqdm(work, "summaries", leave=False):
        earlier = _say(server, f"{earlier}\nAssistant: {report}", prompt, SUMMARY_TOKENS, SUMMARISER)
        summaries.append(earlier)
    return summaries


def run(model: str) -> Json:
    server = connect(model)
    recorded: Json = {}
    for name, story in STORIES.items():
        summaries = {
            style: summaries_of_summaries(server, story.opening, story.work, prompt)
            for style, prompt in PROMPTS.items()
        }
        anchors = "\nThe user's own words:\n" + "\n".join(story.opening[::2])
        contexts = {
            "the conversation": _transcript(story.opening),
            "last free summary": summaries["free"][-1],
            "last structured summary": summaries["structured"][-1],
            "plan without its rejection": story.misleading,
            "the same, with anchors": story.misleading + anchors,
        }
        answers = {label: _say(server, text, story.question, 24, READER) for label, text in contexts.items()}
        recorded[name] = {"summaries": summaries, "answers": answers}
    return recorded


def facts_in(summary: str, story: Story) -> list[str]:
    """A match of words, not of meaning: read the summaries too."""
    return [fact for fact, pattern in story.facts.items() if re.search(pattern, summary, re.IGNORECASE)]


def _transcript(texts: Sequence[str]) -> str:
    return "\n".join(f"{('User', 'Assistant')[i % 2]}: {text}" for i, text in enumerate(texts))


def _say(server: Connection, record: str, question: str, limit: int, system: str) -> str:
    # The history goes in as a document. Given it as chat turns, a model this small only repeats a turn.
    asked = f"Here is the conversation so far.\n\n{record}\n\n{question}"
    messages = [{"role": "system", "content": system}, {"role": "user", "content": asked}]
    return server.ask(messages, max_tokens=limit, temperature=0).text
