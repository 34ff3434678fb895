"""What does each way of managing context cost, and what does it forget? One long task, run under each."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

from labkit.agent import forgetting, layers, remedies
from labkit.agent.compaction import CannotCompact, Compaction, summary
from labkit.agent.loop import Agent, NoAnswer, Policy
from labkit.agent.notes import Notes
from labkit.agent.reread import pointers_and_notes
from labkit.agent.tools import Tool, coding_tools
from labkit.agent.workspace import Workspace
from labkit.course.shop.project import copy_project, sample_check
from labkit.course.shop.stand_in import LABEL, stand_in
from labkit.course.shop.tasks import SYSTEM_PROMPT, Judgement, Task, judge, make_task
from labkit.errors import ContextOverflow
from labkit.experiments.markers import automatic, marker
from labkit.language import Verbatim
from labkit.prompt.clock import VirtualClock
from labkit.prompt.layout import marked
from labkit.prompt.messages import Json
from labkit.serving.reply import Reply
from labkit.serving.rules import Rules, profile

WINDOW = 24_000
# With this the constant layer passes the 1,024-token minimum, whichever tools a strategy adds.
SYSTEM = f"""{SYSTEM_PROMPT}

# Environment
- The project is a folder of Python modules, with a README.md that explains its layout.
- It is not under version control. Files are UTF-8, with Unix line endings.
- The check is `python check.py`. There is no shell and no network.
- Money is in whole cents."""


@dataclass
class Run:
    """An agent at work on a copy of the sample project, and all that is measured about it."""

    task: Task
    workspace: Workspace
    notes: Notes
    agent: Agent
    window: int
    replies: list[Reply] = field(default_factory=list)  # summary calls and sub-agents included
    turns_finished: int = 0
    error: Exception | None = None
    judgement: Judgement = Judgement(False, ())

    @property
    def label(self) -> str:
        return Verbatim(f"{self.agent.server.label}; {LABEL}")

    @property
    def sizes(self) -> list[int]:
        return [reply.usage.prompt_tokens for reply in self.replies if reply.usage]

    @property
    def cost(self) -> float:
        return sum(self.agent.server.cost(reply) or 0 for reply in self.replies)

    def calls(self, *tools: str) -> int:
        made = (call for reply in self.replies for call in reply.message.get("tool_calls", []))
        return sum(call["function"]["name"] in tools for call in made)

    def use(self, policy: Policy | None = None, *tools: Tool) -> None:
        self.agent.policies = [*self.agent.policies, *([policy] if policy else [])]
        self.agent.tools = [*self.agent.tools, *tools]

    def play(self, turns: int | None = None) -> "Run":
        """Carries the task on, up to turn number `turns` or to its end. An error ends the run."""
        self.error = None
        try:
            for text in self.task.turns[self.turns_finished : turns]:
                self.agent.run(text)
                self.turns_finished += 1
        except (ContextOverflow, CannotCompact, NoAnswer) as error:
            self.error = error
        self.judgement = judge(self.task, self.workspace.root)
        return self

    @property
    def compactions(self) -> int:
        return sum(len(policy.rounds) for policy in self.agent.policies if isinstance(policy, Compaction))


Strategy = Callable[[Run], None]  # fits a run's agent with policies and tools


def start(
    folder: Path | None = None,
    seed: int = 0,
    turns: int = 24,
    window: int = WINDOW,
    rules: str | Rules = "anthropic",
) -> Run:
    """The stand-in with the eight tools and no policy, behind a simulator with an empty cache."""
    place = Path(folder or tempfile.mkdtemp(prefix="labkit-"))
    workspace = Workspace(copy_project(place / "project", seed), place / "state", page_characters=math.inf)
    if folder is None:  # a temporary copy, which goes when nothing uses it any more
        weakref.finalize(workspace, shutil.rmtree, place, ignore_errors=True)
    clock = VirtualClock()
    from labkit.serving.client import connect  # the `openai` package takes most of a second

    server = connect(profile(rules), responder=stand_in, window=window, clock=clock)
    # One marker keeps the constant layer through a compaction, and the automatic one follows the history.
    system = marked({"role": "system", "content": SYSTEM}, marker(profile(rules)))
    tools = coding_tools(workspace, sample_check(workspace.root))
    agent = Agent(server, tools, [system], options=automatic(profile(rules)))
    run = Run(make_task(seed, turns), workspace, Notes(workspace.state, clock.now), agent, window)
    agent.on_reply = run.replies.append
    return run


def measure(
    strategy: Strategy, seed: int = 0, turns: int = 24, window: int = WINDOW, rules: str | Rules = "anthropic"
) -> Run:
    """A whole run, in a folder that is gone afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        run = start(Path(folder), seed, turns, window, rules)
        strategy(run)
        return run.play()


def _search_first(run: Run) -> None:
    run.agent.tools = remedies.search_first(run.agent.tools)


def _delegate(run: Run) -> None:
    run.use(None, remedies.sub_agent(replace(run.agent, messages=list(run.agent.messages))))


REMEDIES: dict[str, Strategy] = {
    "cut to hits": lambda run: run.use(remedies.cut_to_hits()),
    "search first": _search_first,
    "scratchpad": lambda run: run.use(remedies.scratchpad(run.notes), run.notes.tool),
    "sub-agent": _delegate,
}
STRATEGIES: dict[str, Strategy] = {
    "keep everything": lambda run: None,
    "sliding window": lambda run: run.use(forgetting.sliding_window(run.window)),
    "mask every step": lambda run: run.use(forgetting.mask_old_results(keep=10)),
    "mask in batches": lambda run: run.use(forgetting.mask_old_results(keep=10, batch=20)),
    "free summary": lambda run: run.use(Compaction(run.window, summary())),
    "summary + anchors": lambda run: run.use(layers.anchored_summary(run.window)),
    "pointers + notes": lambda run: run.use(
        pointers_and_notes(run.workspace, run.window, run.notes), run.notes.tool
    ),
    "three layers": lambda run: run.use(
        layers.three_layers(run.workspace, run.window, run.notes), run.notes.tool
    ),
}


def scores(name: str, runs: Sequence[Run]) -> Json:
    """One row of a table. Cents and reads are means; the rest are counts over all the runs."""
    broken, given = sum(len(run.judgement.broken) for run in runs), sum(len(run.task.rules) for run in runs)
    return {
        "strategy": name,
        "cents": 100 * fmean(run.cost for run in runs),
        "peak tokens": max(max(run.sizes, default=0) for run in runs),
        "reads": round(fmean(run.calls("read_file") for run in runs)),
        "overflows": sum(isinstance(run.error, ContextOverflow) for run in runs),
        "passed": f"{sum(run.judgement.passed for run in runs)}/{len(runs)}",
        "rules broken": f"{broken}/{given}",
    }
