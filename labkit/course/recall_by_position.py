"""Does a model find a fact wherever it sits? Twenty facts, spread evenly through more and more filler."""

import math
import random
from collections.abc import Sequence
from itertools import product

from labkit.course.display import progress
from labkit.prefix.matcher import common_prefix
from labkit.prompt.messages import ChatRequest, Json

FACTS = 20
# The kind of filler, and how many lines of it lie between one fact and the next.
FILLERS = (("none", 0), ("unrelated", 2), ("unrelated", 6), ("look-alike", 2), ("look-alike", 6))

_COLOURS = "red blue green black white yellow brown pink grey purple orange silver"
_THINGS = "lamp chair clock table mirror piano kettle carpet basket ladder bottle helmet"
# Each is one token for SmolLM2, so one forward pass gives a whole answer.
_CITIES = (
    "Paris London Rome Berlin Madrid Tokyo Boston Chicago Sydney Moscow Vienna Dublin Cairo Athens Toronto "
    "Seattle Houston Denver Miami Delhi Beijing Oxford Venice Geneva Munich Prague Milan Dallas Atlanta "
    "Detroit Glasgow Lisbon Warsaw Mumbai Shanghai Melbourne Amsterdam Brussels Florence Edinburgh"
)
_TOPICS = ("weather", "traffic", "meeting", "canteen", "office", "market")
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
_STATES = ("quiet", "busy", "calm", "pleasant", "awful")


def document(seed: int, filler: str = "none", gap: int = 0) -> tuple[list[str], dict[str, str]]:
    """Its lines, and the facts in their order. A seed has the same facts whatever the filler."""
    rng = random.Random(seed)
    items = [" ".join(pair) for pair in product(_COLOURS.split(), _THINGS.split())]
    cities = _CITIES.split()
    rng.shuffle(items)
    rng.shuffle(cities)
    facts = dict(zip(items[:FACTS], cities[:FACTS], strict=True))

    def filler_line() -> str:
        if filler == "look-alike":  # never a fact's city, so a wrong answer shows where it came from
            return f"The {items.pop()} was sent to {rng.choice(cities[FACTS:])}."
        return f"The {rng.choice(_TOPICS)} on {rng.choice(_DAYS)} was very {rng.choice(_STATES)}."

    lines: list[str] = []
    for item, city in facts.items():
        lines += [filler_line() for _ in range(gap if lines else 0)]
        lines.append(f"The {item} was sent to {city}.")
    return lines, facts


def run(model: str, seeds: Sequence[int], fillers: Sequence[tuple[str, int]] = FILLERS) -> list[Json]:
    """One row for each document. We write the answer up to the city, and the model picks the next token."""
    from labkit.model.generate import generate
    from labkit.serving.engine import load_engine

    engine = load_engine(model)
    tokenizer, rows = engine.template.tokenizer, []
    for seed, (filler, gap) in progress(list(product(seeds, fillers)), "asking"):
        lines, facts = document(seed, filler, gap)
        cache, said = engine.model.new_cache(), []
        previous: list[int] = []
        tokens_sent = tokens_run = 0
        for item in facts:
            question = "\n".join(lines) + f"\n\nWhere was the {item} sent?"
            request = ChatRequest.model_validate({"messages": [{"role": "user", "content": question}]})
            prompt = [*engine.template.render(request).tokens.tolist()]
            prompt += tokenizer.encode(f"The {item} was sent to").tolist()
            cache.length = common_prefix(previous, prompt)  # the document is prefilled only once
            tokens_sent, tokens_run = tokens_sent + len(prompt), tokens_run + len(prompt) - cache.length
            said.append(tokenizer.decode([next(generate(engine.model, prompt[cache.length :], cache))]))
            previous = prompt
        rows.append(
            {"seed": seed, "filler": filler, "gap": gap, "tokens_sent": tokens_sent, "tokens_run": tokens_run}
            | {"said": "|".join(word.strip() for word in said)}
        )
    return rows


def trials(rows: Sequence[Json]) -> list[Json]:
    """One entry for each question. `fifth` is where the fact sat: 1 at the start, 5 at the end."""
    return [
        {"seed": row["seed"], "filler": row["filler"], "gap": row["gap"], "fifth": 1 + 5 * index // FACTS}
        | {"item": item, "city": city, "said": said, "right": said == city}
        for row in rows
        for index, ((item, city), said) in enumerate(
            zip(document(row["seed"])[1].items(), row["said"].split("|"), strict=True)
        )
    ]


def wilson(right: int, asked: int) -> tuple[float, float]:
    """The 95% Wilson interval of a success rate. It keeps a width at 0% and at 100%."""
    z = 1.96
    centre = (right + z**2 / 2) / (asked + z**2)
    spread = z * math.sqrt(right * (asked - right) / asked + z**2 / 4) / (asked + z**2)
    return max(0.0, centre - spread), min(1.0, centre + spread)
