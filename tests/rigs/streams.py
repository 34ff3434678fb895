"""The chunks that a scripted endpoint sends."""

import json


def delta(reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": reason}]}


def says(text, reason="stop"):
    return [delta(reason, content=text)]


def call(name, arguments, **fields):
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {
        "index": 0,
        "id": name,
        "type": "function",
        "function": {"name": name, "arguments": written},
    } | fields


def calls(name, **arguments):
    return [delta("tool_calls", tool_calls=[call(name, arguments)])]
