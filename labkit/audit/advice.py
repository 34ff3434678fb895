"""What should be done about a break? The cause says most of it, and the differing text the rest."""

import json
import re

from labkit.prefix.matcher import TextDifference

CLOCK = re.compile(r"\d:\d\d|\d{4}[-/年]\d\d?[-/月]\d|\b1\d{9}")

FIXES = {
    "clock": "A date or time changes here. Write it once into each new user message, and leave it there.",
    "tool_order": "The same tools come in another order. Sort them by name.",
    "key_order": "The same JSON has its keys in another order. Serialise it with sorted keys.",
    "system_changed": "Keep the system prompt identical to the byte. Move what varies into a user message.",
    "tools_changed": "Send the same tools every time. To forbid one, refuse its call.",
    "history_changed": "Only append to the history. If it must shrink, shrink it seldom and by a lot.",
    "model_changed": "Each model has its own cache. Keep one for a conversation, and pin its version.",
    "settings_changed": "This option is part of the prefix or of its key. Keep it fixed for a conversation.",
    "expired": "The entry outlived its lifetime or was evicted. Ask for a longer one, or shorten the pause.",
    "below_minimum": "The shared prefix is too short for this provider to cache. There is little to save.",
    "breakpoint": "The text matched, but no marker had stored it. Put one after the system prompt, and one "
    "on the last block that the next request will repeat.",
    "provider_miss": "The prefix was intact, so this is routing, eviction or a pause that the log does not "
    "show. If it is frequent, send a stable prompt_cache_key where the provider has one.",
}


def advise(cause: str, old: str, new: str, difference: TextDifference | None) -> str:
    if difference is None or cause == "breakpoint":
        return FIXES[cause]
    if cause == "tools_changed":
        old_tools, new_tools = ([_sorted_keys(line) for line in text.split("\n")] for text in (old, new))
        if old_tools == new_tools:
            return FIXES["key_order"]
        if sorted(old_tools) == sorted(new_tools):
            return FIXES["tool_order"]
    elif sorted(old) == sorted(new) and difference.before.rstrip().endswith('"'):
        return FIXES["key_order"]
    nearby = difference.before[-12:]
    clocks = [CLOCK.search(nearby + text[:16]) for text in (difference.old, difference.new)]
    if all(clocks) or (any(clocks) and cause == "system_changed"):
        return FIXES["clock"]
    return FIXES[cause]


def _sorted_keys(line: str) -> str:
    try:
        return json.dumps(json.loads(line), sort_keys=True)
    except (ValueError, RecursionError):
        return line
