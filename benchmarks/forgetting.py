"""The tables of docs/policies.md. They are simulated or recorded, so they are the same on any machine."""

from labkit.course import evidence, show_table, summary_scores
from labkit.course.rivals import (
    ABLATIONS,
    KEEP_EVERYTHING,
    SEEDS,
    SIMPLE,
    keeping,
    layered,
    play,
    score,
    written_out,
)
from labkit.experiments.long_task import REMEDIES, STRATEGIES, measure, scores

WINDOWS, SHARES = (12_000, 24_000), (0.08, 0.15, 0.3)


def ends(message):
    text = written_out(message)
    return text if len(text) <= 300 else f"{text[:100]} ... {text[-100:]}"


# Tried against the lesson's table, to see whether another line of code would win.
FURTHER = {
    "the user's, shortest first": lambda old: "\n".join(
        sorted((m["content"] for m in old if m["role"] == "user"), key=len, reverse=True)
    ),
    "the two ends of everything": lambda old: "\n".join(map(ends, old)),
    "calls, then the user's": lambda old: "\n".join(
        [
            *(written_out(m) for m in old if m.get("tool_calls")),
            *(ends(m) for m in old if m["role"] == "user"),
        ]
    ),
}


def row(rival, window, providers=()):
    return score([play(rival, seed, window) for seed in SEEDS], providers)


def main():
    simple = SIMPLE | FURTHER
    rivals = (
        {name: keeping(choose) for name, choose in simple.items()} | {"three layers": layered()} | ABLATIONS
    )
    for window in WINDOWS:
        entrants = (rivals | {"keep everything": KEEP_EVERYTHING}).items()
        rows = [{"policy": name} | row(rival, window, ("anthropic", "deepseek")) for name, rival in entrants]
        show_table(rows, f"A window of {window:,} tokens.\n")

    rows = []
    for window in WINDOWS:
        for share in SHARES:
            ours = row(layered(share), window)
            others = {name: row(keeping(choose, share), window) for name, choose in simple.items()}
            best = min(others, key=lambda name: others[name]["lost"])
            lost = {
                "three layers lose": ours["lost"],
                "the best line loses": others[best]["lost"],
                "which is": best,
            }
            most = max(other["rules in view"] for other in others.values())
            rows.append(
                {
                    "window": window,
                    "budget": share,
                    **lost,
                    "rules": ours["rules in view"],
                    "most rules": most,
                }
            )
    show_table(rows, "Other budgets.\n")

    recorded = evidence("drift").data
    pairs = {"structured": "free", "free + anchors": "free"}
    differences = (
        {"context": one, "less": other} | summary_scores.score(recorded, one, minus={"context": other})
        for one, other in pairs.items()
    )
    show_table(differences, "Real summaries, recorded.\n")
    show_table(summary_scores.judge_rows(recorded), "Control sentences that the judge flagged.\n")

    policies = (STRATEGIES | REMEDIES).items()
    show_table(
        [scores(name, [measure(use, seed) for seed in range(10)]) for name, use in policies], "The shop."
    )
