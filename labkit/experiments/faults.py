"""What does each of lesson 10's faults cost? Its agent with any of them planted. This gives the game away."""

import json

from labkit.experiments.finale import RULES, Harness
from labkit.prompt.messages import Json

FAULTS = ("time", "user name", "tool order", "key order", "edited history", "marker", "expiry", "lost rule")


def planted(*faults: str) -> Harness:
    """With no faults, this is the plain repair, whose bill is par."""
    assert set(faults) <= set(FAULTS), f"Choose from {FAULTS}."

    def open_turn(text: str, user: str, time: str, tools: list[Json]) -> tuple[str, list[Json], str]:
        facts = {"user name": f"User: {user}\n", "time": f"Time: {time}\n"}
        in_system = "".join(line for fault, line in facts.items() if fault in faults)
        in_message = "".join(line for fault, line in facts.items() if fault not in faults)
        if "tool order" not in faults:
            tools = sorted(tools, key=lambda tool: tool["function"]["name"])
        if "key order" not in faults:
            tools = json.loads(json.dumps(tools, sort_keys=True))
        return in_system + RULES, tools, in_message + text

    def prepare(messages: list[Json]) -> Json:
        if "edited history" in faults:
            messages[1]["content"] += f"\n(Progress: {len(messages)} messages so far.)"
        marker = {"type": "ephemeral"} | ({} if "expiry" in faults else {"ttl": "1h"})
        messages[0]["content"] = [{"type": "text", "text": messages[0]["content"], "cache_control": marker}]
        return {"messages": messages} | ({} if "marker" in faults else {"cache_control": marker})

    def compact(old: list[Json]) -> str:
        if "lost rule" in faults:
            return "Done so far:\n" + "\n".join(
                m["content"] for m in old if m["content"].startswith("Corrected")
            )
        return "\n".join(message["content"] for message in old if message["role"] == "user")

    return Harness(open_turn, prepare, compact)
