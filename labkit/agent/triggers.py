"""When is it a good moment to compact? The water level is built into Compaction; here are the other three.

Policies run only before a request, when every call has its result, so no trigger can split the two.
"""

import re

from labkit.agent.compaction import Trigger
from labkit.agent.history import from_user, request_tokens
from labkit.agent.loop import Agent
from labkit.agent.workspace import ToolError, Workspace
from labkit.prompt.counting import count_tokens
from labkit.prompt.messages import text_of


def subtask_finished(agent: Agent) -> bool:
    """The user has spoken again, so the steps behind the last answer are spent."""
    return from_user(agent.messages[-1]) and sum(map(from_user, agent.messages)) > 1


def nothing_new(agent: Agent, calls: int = 3) -> bool:
    """Each of this turn's last few results was in the context already."""
    seen, repeats = set(), 0
    for message in agent.messages:
        if from_user(message):
            repeats = 0
        elif message["role"] == "tool":
            repeats = repeats + 1 if text_of(message) in seen else 0
            seen.add(text_of(message))
    return repeats >= calls


def big_read_ahead(workspace: Workspace, window: int, level: float = 0.75) -> Trigger:
    """The user has just named files that would take the request past the level."""

    def size(path: str) -> int:
        try:
            return count_tokens(workspace.read(path))
        except (ToolError, OSError):
            return 0  # a word with a dot in it, and no file that the agent could read

    def trigger(agent: Agent) -> bool:
        if not from_user(agent.messages[-1]):
            return False
        paths = {word.rstrip(".") for word in re.findall(r"[\w./-]+", text_of(agent.messages[-1]), re.ASCII)}
        ahead = sum(size(path) for path in paths if "." in path)
        return ahead > 0 and request_tokens(agent) + ahead > level * window

    return trigger
