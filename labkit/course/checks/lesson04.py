"""Are the answers to lesson 4 right: an order of parts, a marker, and tools that always read the same?"""

import copy
import json
from collections.abc import Callable
from itertools import pairwise

from labkit.course.exercises import Mistake, exercise
from labkit.experiments import filler
from labkit.prompt.messages import Json, Message
from labkit.serving.client import connect


@exercise
def job_prompt(build: Callable[..., str]) -> str:
    slowest_first = {
        "rules": "Refund nothing without an invoice.",
        "today": "2027-01-04",
        "customer": "Customer 0417",
        "ticket": "My parcel has not come.",
    }
    prompt = build(**slowest_first)
    if not isinstance(prompt, str):
        raise Mistake("return the prompt as one string")
    if prompt != build(**slowest_first):
        raise Mistake("the same arguments gave two prompts: a fresh id or the time has crept in")
    for name, text in slowest_first.items():
        if text not in prompt:
            raise Mistake(f"`{name}` is missing: move what changes, do not drop it")
    for (slower, slower_text), (faster, faster_text) in pairwise(slowest_first.items()):
        if prompt.index(faster_text) < prompt.index(slower_text):
            raise Mistake(f"`{faster}` comes before `{slower}` but changes more often, so it takes it along")
    return "a new ticket now costs only itself"


@exercise
def marked_messages(build: Callable[[str, str], list[Json]]) -> str:
    server, system = connect("sim:anthropic"), filler.prose(2000)
    for question in ("Which orders are late?", "Is the invoice paid?"):
        messages = build(system, question)
        if [Message(**message).text for message in messages] != [system, question]:
            raise Mistake("send two messages, the system text and then the question, both unchanged")
        usage = server.ask(messages).usage
    assert usage
    if usage.cached_tokens:
        return f"the second question read {usage.cached_tokens:,} of {usage.prompt_tokens:,} tokens"
    if usage.cache_write_tokens:
        raise Mistake("the marker is after the question, so every entry ends in text that never comes again")
    if any("cache_control" in message for message in messages):
        raise Mistake("the marker is on the message: it belongs on a part, inside a `content` list")
    if "prompt_cache_breakpoint" in json.dumps(messages):
        raise Mistake("that is OpenAI's spelling: Anthropic's is `cache_control`")
    raise Mistake("there is no marker, and without one Anthropic caches nothing")


@exercise
def canonical(tidy: Callable[[list[Json]], list[Json]]) -> str:
    def tool(name: str, *arguments: str) -> Json:
        properties = {argument: {"type": "string"} for argument in arguments}
        return {"type": "function", "function": {"name": name, "parameters": {"properties": properties}}}

    def text(tools: list[Json]) -> str:
        return json.dumps(tidy(copy.deepcopy(tools)))

    search, read = tool("search", "query", "folder"), tool("read", "path")
    result = json.loads(text([search, read]))
    if result not in ([search, read], [read, search]):
        raise Mistake("return a list of the same tools, with nothing added or lost")
    if text([search, read]) != text([read, search]):
        raise Mistake("the order of the tools still depends on the order they came in: sort them by name")
    if text([search, read]) != text([tool("search", "folder", "query"), read]):
        raise Mistake("keys inside `parameters` keep the order they came in: sort the keys at every depth")
    return "the same tools now always give the same text"
