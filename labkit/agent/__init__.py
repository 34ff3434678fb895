"""An agent: its loop, its tools, and the policies that decide what stays in its context."""

from labkit.agent.compaction import Compaction, summary
from labkit.agent.layers import three_layers
from labkit.agent.loop import Agent, NoAnswer
from labkit.agent.notes import Notes
from labkit.agent.tools import Tool, coding_tools, reading_tools, run_call, takes
from labkit.agent.workspace import Workspace

__all__ = [
    "Agent",
    "Compaction",
    "NoAnswer",
    "Notes",
    "Tool",
    "Workspace",
    "coding_tools",
    "reading_tools",
    "run_call",
    "summary",
    "takes",
    "three_layers",
]
