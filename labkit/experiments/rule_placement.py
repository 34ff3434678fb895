"""Where must a rule sit to be followed, and what does each place cost? One help desk, three layouts."""

import random
from collections.abc import Sequence
from itertools import product

from tqdm import tqdm

from labkit.prompt.messages import Json
from labkit.serving.client import connect

PLACES = ("system prompt", "buried in history", "system and newest message")
OUTCOMES = ("followed", "wrong team", "recited", "no team")
TURNS = 16
REPLY_TOKENS = 24
ROLE = "You work at the help desk of an online shop. Reply in one short sentence."
# No earlier turn touches these topics, so the history shows the rules neither followed nor broken.
QUESTIONS = {
    "refunds": ("Who can help me get a refund?", "I want a refund. Who should I talk to?"),
    "passwords": ("Who can reset my password?", "I forgot my password. Who should I ask?"),
    "invoices": ("Who can send me an invoice?", "My invoice is wrong. Who should I contact?"),
    "repairs": ("Who can repair my lamp?", "My clock needs a repair. Who should I call?"),
}
_TEAMS = ("Falcon", "Maple", "Tiger", "Comet", "Willow", "Otter", "Coral", "Amber")
_GOODS = ("chairs", "tables", "mirrors", "kettles", "carpets", "baskets", "ladders", "bottles")
_COLOURS = ("red", "blue", "green", "black", "white", "yellow")


def teams(seed: int) -> dict[str, str]:
    """Each topic's team. The names are arbitrary, so only the rules can supply them."""
    rng = random.Random(seed)
    topics = rng.sample(list(QUESTIONS), len(QUESTIONS))
    return dict(zip(topics, rng.sample(_TEAMS, len(topics)), strict=True))


def rules(seed: int) -> str:
    lines = (
        f"- For {topic}, tell the customer to contact the {team} team." for topic, team in teams(seed).items()
    )
    return "\n".join(["Rules:", *lines])


def conversation(place: str, seed: int, question: str, turns: int = TURNS) -> list[Json]:
    rng = random.Random(seed)
    system = ROLE if place == "buried in history" else f"{ROLE}\n{rules(seed)}"
    messages = [{"role": "system", "content": system}]
    for turn in range(turns):
        goods = f"{rng.choice(_COLOURS)} {rng.choice(_GOODS)}"
        asked = f"Do you have any {goods} in stock?"
        if place == "buried in history" and turn == TURNS // 2:
            asked = f"{rules(seed)}\n\n{asked}"
        answered = f"Yes, we have {rng.randint(2, 40)} {goods} at ${rng.randint(10, 99)} each."
        messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
    reminder = f"{rules(seed)}\n\n" if place == "system and newest message" else ""
    return [*messages, {"role": "user", "content": reminder + question}]


def outcome(reply: str, team: str) -> str:
    """Copying the rules out is not following them, even when the right team is in the copy."""
    if "tell the customer" in reply.lower():
        return "recited"
    named = [name for name in _TEAMS if name.lower() in reply.lower()]
    return "followed" if named == [team] else "wrong team" if named else "no team"


def run(model: str, seeds: Sequence[int], places: Sequence[str] = PLACES) -> list[Json]:
    server, rows = connect(model), []
    for seed, place in tqdm(list(product(seeds, places)), "conversations", leave=False):
        for topic, team in teams(seed).items():
            for question in QUESTIONS[topic]:
                messages = conversation(place, seed, question)
                reply = server.ask(messages, temperature=0, max_tokens=REPLY_TOKENS).text
                rows.append(
                    {"seed": seed, "place": place, "question": question, "team": team, "reply": reply}
                )
    return rows
