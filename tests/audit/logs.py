"""Small made-up logs for the audit's tests."""

import random

from labkit.audit import audit

MARKER = {"type": "ephemeral"}
WORDS = "the cache reads a prefix of tokens and then writes every new block to memory for later"


def prose(seed, words=60):
    return " ".join(random.Random(str(seed)).choices(WORDS.split(), k=words))


RULES = prose("rules", 1800)


def tool(name):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "description": prose(name), "parameters": schema}}


def message(role, content):
    return {"role": role, "content": content}


def chat(name="a", turns=4, model="gpt-4o", system=RULES, **fields):
    """The bodies of one append-only conversation. No two share an object, so a test can edit any."""
    bodies = []
    for turn in range(turns):
        messages = [message("system", system), message("user", prose((name, 0)))]
        for step in range(1, turn + 1):
            messages += [
                message("assistant", prose((name, -step))),
                message("user", prose((name, step), 200)),
            ]
        bodies.append({"model": model, "messages": messages, **fields})
    return bodies


def clocked(bodies):
    for number, body in enumerate(bodies):
        body["messages"][0]["content"] = f"Now: 09:{number:02}\n{body['messages'][0]['content']}"
    return bodies


def logged(body, seconds=None, prompt=None, cached=None, completion=0):
    record = {"request": body} if seconds is None else {"request": body, "timestamp": seconds}
    if prompt is not None:
        details = {"cached_tokens": cached}
        usage = {"prompt_tokens": prompt, "completion_tokens": completion, "prompt_tokens_details": details}
        record["response"] = {"usage": usage}
    return record


def interleave(*conversations):
    return [body for bodies in zip(*conversations, strict=True) for body in bodies]


def causes(log, profile=None):
    return [row.cause for row in audit(log, profile).requests]
