"""What is the model told before the task? Its job and the files; a small model is also shown examples."""

import json
from itertools import islice

from labkit.agent.workspace import Workspace
from labkit.prompt.messages import Json

LISTED_FILES = 40
# A small model wanders unless it takes its likeliest token.
SMALL_MODEL_OPTIONS: Json = {"parallel_tool_calls": False, "temperature": 0}
# It also copies a form far better than it follows a description, and picks words better than paths.
# Each example is a question, the words to search for, what is found and the answer.
EXAMPLES = (
    (
        "How long is the oven's warranty?",
        "oven|warranty",
        "home.txt:4: fridge warranty: 2 years\nhome.txt:9: oven warranty: 5 years",
        "The oven's warranty is 5 years.",
    ),
    (
        "What is the garden's soil type?",
        "garden|soil|type",
        "garden.cfg:1: [garden]\ngarden.cfg:2: soil_type = clay",
        "The soil type is clay.",
    ),
)


def briefing(workspace: Workspace, with_examples: bool = False) -> list[Json]:
    """The opening messages. The list is made once, so that it stays a stable prefix while files change."""
    names = list(islice(workspace.files(), LISTED_FILES + 1))
    listed = "\n".join(names[:LISTED_FILES] + ["(and more)"] * (len(names) > LISTED_FILES))
    job = "You work on the files of one folder. Never guess: search or read first, then answer."
    messages: list[Json] = [{"role": "system", "content": f"{job}\n\nFiles:\n{listed}"}]
    for question, word, found, answer in EXAMPLES if with_examples else ():
        function = {"name": "grep", "arguments": json.dumps({"pattern": f"(?i){word}"})}
        messages += [
            {"role": "user", "content": question},
            {"role": "assistant", "tool_calls": [{"id": word, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": word, "content": found},
            {"role": "assistant", "content": answer},
        ]
    return messages
