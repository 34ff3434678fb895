"""What should be done about a break? Its diagnosis says most of it, and the differing text the rest."""

import json
import re

from labkit.language import _
from labkit.prefix.matcher import TextDifference

CLOCK = re.compile(r"\d:\d\d|\d{4}[-/年]\d\d?[-/月]\d|\d[时点]\d|\b1\d{9}")

FIXES = {
    "clock": _(
        "A date or time changes here. Put it in the newest user message, and leave it there unchanged."
    ),
    "tool_order": _("The same tools come in another order. Sort them by name."),
    "key_order": _(
        "The same JSON has its keys in another order. Sort them at every depth, as "
        "json.loads(json.dumps(value, sort_keys=True)) does."
    ),
    "system_changed": _(
        "Keep the system prompt identical to the byte. Move what varies into the newest user message."
    ),
    "tools_changed": _("Send the same tools every time. To forbid one, refuse its call."),
    "prefix_dropped": _(
        "This request resends the conversation without its system prompt or tools. Keep that "
        "prefix, even for a summary, and append the instruction as the newest user message."
    ),
    "shared_text_late": _(
        "Something that varies, such as a clock or a question, comes before text that these "
        "requests share. Put the shared text first, with a marker after it where the provider needs one."
    ),
    "history_changed": _(
        "A message that was already sent has changed. Leave it as it was, and append what is new."
    ),
    "compaction": _(
        "The history was shortened by about {freed:,} tokens, so all that follows the cut is paid "
        "for again. If this is a deliberate compaction, allow it. Otherwise, only append."
    ),
    "frequent_compaction": _(
        "A sliding window or a compaction keeps firing and frees little: {cuts:,} times "
        "in {requests:,} requests, about {freed:,} tokens each time. Cut seldom and by a lot."
    ),
    "reasoning_removed": _(
        "The thinking block (the reasoning) was removed from this reply. Send the reply "
        "back whole, and check that a local model's chat template keeps it."
    ),
    "reply_altered": _(
        "This reply is not sent back as it came. Append the message that you received, without "
        "parsing and rewriting its text or its tool arguments."
    ),
    "model_changed": _("Each model has its own cache. Keep one for a conversation, and pin its version."),
    "settings_changed": _(
        "This option is part of the prefix or of its key. Keep it fixed for a conversation."
    ),
    "short_lifetime": _(
        "A pause of {pause:g} minutes outlasted the entry's lifetime of {lifetime:g} minutes. "
        "Ask for a longer one with {option}, or shorten the pause."
    ),
    "long_pause": _(
        "A pause of {pause:g} minutes outlasted the entry's lifetime of {lifetime:g} minutes. No "
        "lifetime that this provider promises would have covered it."
    ),
    "evicted": _("The entry was gone after a pause of {pause:g} minutes: it was evicted, or never renewed."),
    "below_minimum": _(
        "The shared prefix is under this provider's minimum of {minimum:,} tokens, so it is "
        "not cached. There is little to save."
    ),
    "no_marker": _(
        "This request has no marker on a prefix long enough to store. Put one after the system "
        "prompt, and one on the last block that the next request will repeat."
    ),
    "breakpoint": _(
        "The text matched, but no marker had stored it. Put one after the system prompt, and one "
        "on the last block that the next request will repeat."
    ),
    "throwaway": _(
        "The last request ended in text that is not sent again, and its entry ended there too. Put "
        "a marker before that text, or keep the text in the history."
    ),
    "lookback": _(
        "So many blocks were added at once that the last entry is beyond the lookback of {lookback} "
        "blocks. Keep a marker where the previous request ended, or join the new blocks into fewer."
    ),
    "uncached_endpoint": _("Anthropic's OpenAI-compatible endpoint never caches. Use its Messages API."),
    "provider_miss": _(
        "The prefix was intact, so this is routing, eviction or a pause that the log does not "
        "show. If it is frequent, send a stable prompt_cache_key where the provider has one."
    ),
}
BEYOND_REPAIR = ("long_pause", "evicted", "below_minimum", "provider_miss")


def sharpen(reason: str, old: str, new: str, difference: TextDifference | None) -> str:
    """A more exact key of FIXES, if the two texts show one."""
    if difference is None or reason not in ("system_changed", "tools_changed", "history_changed"):
        return reason
    if reason == "tools_changed":
        old_tools, new_tools = ([_sorted_keys(line) for line in text.split("\n")] for text in (old, new))
        if old_tools == new_tools:
            return "key_order"
        if sorted(old_tools) == sorted(new_tools):
            return "tool_order"
    elif sorted(old) == sorted(new) and difference.before.rstrip().endswith('"'):
        return "key_order"
    nearby = difference.before[-12:]
    clocks = [CLOCK.search(nearby + text[:16]) for text in (difference.old, difference.new)]
    return "clock" if all(clocks) or (any(clocks) and reason == "system_changed") else reason


def _sorted_keys(line: str) -> str:
    try:
        return json.dumps(json.loads(line), sort_keys=True)
    except (ValueError, RecursionError):
        return line
