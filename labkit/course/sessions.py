"""What does long work ask a context to remember? Seeded sessions, with a record of each planted fact.

A session is a script, and no model acts in it. It knows nothing of any policy.
"""

import random
import tomllib
from dataclasses import dataclass, field
from functools import cache

from labkit.paths import DATA

TURNS, MODULES = 30, 12
KINDS = ("rule", "replaced rule", "rule in a paste", "one-time result", "file read once", "changed file")
RULES = KINDS[:3]  # nothing tells an agent that it has lost one of these, so it never goes to look


@dataclass(frozen=True)
class Fact:
    kind: str
    text: str  # as it was first written
    path: str = ""  # the file that holds it, if one does
    replaces: str = ""  # the text that it made out of date


@dataclass(frozen=True)
class Event:
    kind: str  # user, answer, read, open (read unless it is in view), edit, job, change or need
    text: str = ""
    path: str = ""
    fact: Fact | None = None


@dataclass
class Session:
    seed: int
    files: dict[str, str] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)


@cache
def make_session(seed: int) -> Session:
    """Of every four seeds, the third has a user who writes at length, and the fourth is in Chinese."""
    return _Writer(seed, "zh" if seed % 4 == 3 else "en", 12 if seed % 4 == 2 else 0).write()


class _Writer:
    """Ten facts arrive in the first 14 turns, and are needed in the last ten."""

    def __init__(self, seed: int, language: str, remarks: int) -> None:
        self.rng, self.session, self.remarks = random.Random(f"session {seed}"), Session(seed), remarks
        self.wordings = tomllib.loads((DATA / "sessions.toml").read_text(encoding="utf-8"))[language]
        self.said: list[list[str]] = [[] for _ in range(TURNS)]  # beside each turn's order
        self.happens: list[list[Event]] = [[] for _ in range(TURNS)]  # before each turn's work
        self.reported: list[list[str]] = [[] for _ in range(TURNS)]  # in each turn's answer

    def write(self) -> Session:
        plants = [self.rule, self.replaced_rule, self.changed_file, self.rule]
        plants += [self.paste, self.job, self.file] * 2
        early, late = self.rng.sample(range(1, 15), 10), self.rng.sample(range(TURNS - 10, TURNS), 10)
        for plant, given, needed in zip(plants, early, late, strict=True):
            self.happens[needed].append(Event("need", fact=plant(given, needed)))

        for number in range(MODULES):
            self.session.files[f"src/part{number}.py"] = self.lines("rate_{a}_{n} = {b}  # {word}", 45)
        for turn in range(TURNS):
            path = f"src/part{self.rng.randrange(MODULES)}.py"
            said = [self.pick("order", path=path), *self.said[turn]]
            said += [self.pick("remark") for _ in range(self.remarks + self.rng.randrange(2))]
            self.rng.shuffle(said)
            check = self.lines("tests/test_{word}.py::case_{n} passed", 12)
            self.session.events += [
                Event("user", " ".join(said) if turn else f"{self.pick('goal')} {' '.join(said)}"),
                *self.happens[turn],
                Event("open", self.session.files[path].split("\n")[20], path),
                Event("edit", f"Edited {path}.\nCheck passed.\n{check}", path),
                Event("answer", " ".join([self.pick("done", path=path), *self.reported[turn]])),
            ]
        return self.session

    def rule(self, given: int, needed: int) -> Fact:
        self.said[given].append(text := self.pick("rule"))
        return Fact("rule", text)

    def replaced_rule(self, given: int, needed: int) -> Fact:
        self.said[given].append(old := self.pick("ticket"))
        self.said[given + self.rng.randint(2, 5)].append(new := self.pick("new ticket"))
        return Fact("replaced rule", new, replaces=old)

    def paste(self, given: int, needed: int) -> Fact:
        """The rule comes before the pasted log, after it or between two halves of it."""
        parts = [self.lines("09:{n} worker {a} {word} took {b} ms", 25) for _ in range(2)]
        parts.insert(self.rng.randrange(3), text := self.pick("rule"))
        self.said[given].append("\n".join([self.pick("paste"), *parts, ""]))
        return Fact("rule in a paste", text)

    def job(self, given: int, needed: int) -> Fact:
        """The receipt opens the output, closes it or is buried. Half the time the answer repeats it."""
        job, lines = (
            f"import-{self.rng.randrange(10, 99)}",
            self.lines("batch {n}: {b} {word} rows", 40).split("\n"),
        )
        lines.insert(self.rng.choice([0, 20, 40]), text := f"receipt R-{self.rng.randrange(10**5, 10**6)}")
        self.said[given].append(self.pick("run", job=job))
        self.happens[given].append(Event("job", "\n".join(lines), job))
        self.reported[given] += self.rng.choice([[], [f"{job}: {text}."]])
        self.said[needed].append(self.pick("need receipt", job=job))
        return Fact("one-time result", text)

    def file(self, given: int, needed: int) -> Fact:
        """The agent finds the file by itself, so the user never names it."""
        path, text = f"config/{self.rng.randrange(10**4, 10**5)}.cfg", self.setting()
        self.session.files[path] = "\n".join(
            [self.lines("{word}_{n} = {b}", 15), text, self.lines("{word} = {b}", 15)]
        )
        self.said[given].append(self.pick("look up"))
        self.happens[given].append(Event("read", path=path))
        self.said[needed].append(self.pick("need setting"))
        return Fact("file read once", text, path)

    def changed_file(self, given: int, needed: int) -> Fact:
        old, text = self.file(given, needed), self.setting()
        changed = self.session.files[old.path].replace(old.text, text)
        self.happens[self.rng.randint(given + 1, needed - 1)].append(Event("change", changed, old.path))
        return Fact("changed file", text, old.path, replaces=old.text)

    def setting(self) -> str:
        return f"surcharge = {self.rng.randrange(10**5, 10**6)}"

    def pick(self, what: str, **names: str) -> str:
        return self.rng.choice(self.wordings[what]).format(code=self.rng.randrange(1000, 10_000), **names)

    def lines(self, form: str, count: int) -> str:
        words, number = self.wordings["words"], self.rng.randrange
        return "\n".join(
            form.format(n=n, a=number(100), b=number(10_000), word=self.rng.choice(words))
            for n in range(10, 10 + count)
        )
