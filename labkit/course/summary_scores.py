"""How much did each context keep? Scores of the experiment on summaries, with their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.course.summaries import STUDY, STYLES
from labkit.errors import LabkitError
from labkit.prompt.counting import count_tokens
from labkit.prompt.messages import Json


def answer_rows(data: Json) -> list[Json]:
    """One row for each question put: its conversation, round, context, part, `by`, `kind` and outcome."""
    rows = []
    for name, rounds in data.items():
        parts = STUDY["conversations"][name]["parts"]
        questions = [each | {"part": n} for n, part in enumerate(parts, 1) for each in part["questions"]]
        for number, recorded in enumerate(rounds, 1):
            for context, quiz in recorded["contexts"].items():
                where = {"conversation": name, "round": number, "context": context}
                for question, given in zip(questions, quiz["answers"], strict=False):
                    outcomes = {question["answer"]: "right", "E": "not stated", "?": "unreadable"}
                    rows.append(where | question | {"given": given, "outcome": outcomes.get(given, "wrong")})
    return rows


def score(data: Json, context: str, outcome: str = "right", minus: Json | None = None, **where: Any) -> Json:
    """The share of answers with `outcome`, in round 3 unless told. `where` is like `by="user"` or `part=1`.

    With `minus`, such as `{"context": "free"}` or `{"round": 1}`, the difference on the same questions.
    """
    rows, where = answer_rows(data), {"context": context, "round": 3} | where

    def hits(wanted: Json) -> list[np.ndarray]:
        allowed = {key: value if isinstance(value, tuple) else (value,) for key, value in wanted.items()}
        chosen = [row for row in rows if all(row[key] in allowed[key] for key in allowed)]
        if not chosen:
            raise LabkitError(f"No question was put with {wanted}.")
        return [
            np.array([row["outcome"] == outcome for row in chosen if row["conversation"] == name], dtype=int)
            for name in data
        ]

    if minus:
        return interval([a - b for a, b in zip(hits(where), hits(where | minus), strict=True)])
    return interval(hits(where))


def context_rows(data: Json, **where: Any) -> list[Json]:
    """Each context of the last round, with its mean size and its `score`."""
    last = [rounds[-1]["contexts"] for rounds in data.values()]
    sizes = {label: round(sum(each[label]["tokens"] for each in last) / len(last)) for label in last[0]}
    return [{"context": label, "tokens": size} | score(data, label, **where) for label, size in sizes.items()]


def summary_rows(data: Json) -> list[Json]:
    """By prompt and round: the mean size, how many the cap cut, and the sentences judged unsupported."""
    rows = []
    for style in STYLES:
        for number, recorded in enumerate(zip(*data.values(), strict=True), 1):
            written = [each["summaries"][style] for each in recorded]
            tokens = round(sum(count_tokens(summary["text"]) for summary in written) / len(written))
            cut = sum(summary["cut"] for summary in written)
            unsupported = _unsupported([summary["verdicts"] for summary in written])
            rows.append({"prompt": style, "round": number, "tokens": tokens, "cut": cut} | unsupported)
    return rows


def judge_rows(data: Json) -> list[Json]:
    """The control sentences judged unsupported. A perfect judge has 0 for "true" and 1 for "false"."""
    return [
        {"sentences": truth}
        | _unsupported(["".join(each["controls"][truth] for each in rounds) for rounds in data.values()])
        for truth in ("true", "false")
    ]


def _unsupported(verdicts: list[str]) -> Json:
    return interval([[verdict == "B" for verdict in each] for each in verdicts])


def interval(groups: Sequence[Any]) -> Json:
    """A mean and its 95% interval. Questions on one conversation go together, so whole groups are redrawn."""
    sums, sizes = np.array([(sum(group), len(group)) for group in groups if len(group)]).T
    draws = np.random.default_rng(0).integers(len(sums), size=(10_000, len(sums)))
    low, high = np.quantile(sums[draws].sum(axis=1) / sizes[draws].sum(axis=1), [0.025, 0.975]).tolist()
    count, total = int(sums.sum()), int(sizes.sum())
    return {"count": count, "of": total, "share": count / total, "low": low, "high": high}
