"""Answers as learners write them: a whole source, or an edit of the solution. A wrong one has its message."""

NUMPY = "import numpy as np\n"

RIGHT = {
    "attention": [
        (
            NUMPY
            + """
def attention(q, k, v):
    rows = []
    for place, query in enumerate(q, len(k) - len(q) + 1):
        weights = np.exp(k[:place] @ query / len(query) ** 0.5)
        rows.append(weights @ v[:place] / weights.sum())
    return rows""",
        ),
        ("-np.inf", "-1e9"),
    ],
    "multi_head": [
        (NUMPY + "multi_head = lambda q,k,v,n,f: np.hstack([*map(f, *(np.hsplit(x, n) for x in (q,k,v)))])",)
    ],
    "KVCache": [
        (
            NUMPY
            + """
class KVCache:
    def __init__(self, layers):
        self.kv = {}
    def append(self, layer, k, v):
        old = self.kv.get(layer)
        self.kv[layer] = [np.vstack(pair) for pair in zip(old, (k, v))] if old else [k, v]
    def get(self, layer):
        return self.kv[layer]
    def length(self):
        return len(self.kv[0][0]) if self.kv else 0""",
        )
    ],
    "generate": [
        (
            """
def generate(model, prompt, count, cache):
    logits = model.next_logits(prompt[cache.length():], cache)
    for _ in range(count):
        yield (token := logits.argmax())
        logits = model.next_logits([token], cache)""",
        )
    ],
    "reusable": [
        ("import os\ndef reusable(a, b):\n    return min(len(os.path.commonprefix([a, b])), len(b) - 1)",)
    ],
    "chained_keys": [
        ("def chained_keys(t, n):\n    return [tuple(t[:end]) for end in range(n, len(t) + 1, n)]",),
        ("hash((key, tuple(tokens[start : start + size])))", "f'{key}|{tokens[start : start + size]}'"),
    ],
    "BlockCache": [("self.blocks = {}", "self.blocks = __import__('collections').OrderedDict()")],
    "lay_out": [
        ('"content": question}', '"content": [{"type": "text", "text": question}]}'),
        ("(part.text for", "(part.text.strip() for"),
        ('"ephemeral"}', '"ephemeral", "ttl": "1h"}'),
    ],
    "system_prompt": [("[rules,", "[rules.strip(),"), ("- {name}:", "{name.title()} =")],
    "user_message": [('f"{name}: {value}"', "__import__('json').dumps({name: value})")],
    "why_miss": [("return cause, shared,", "return cause, float(shared),")],
    "Router": [("min(range(self.replicas), key=taken.count)", "len(taken) % self.replicas")],
    "run_turn": [('not reply.get("tool_calls")', '"tool_calls" not in reply')],
    "pointer": [("(CHANGED since it was read)", "[CHANGED]")],
    "note": [("{lines[0][:100]} ... ", "{text[:120]}\\n")],
    "should_compact": [
        (
            """
def should_compact(size, window, removed, rewritten, read, write):
    return size / window > 3 / 4 or (removed > 0 and rewritten * (write - read) / (removed * read) <= 10)""",
        )
    ],
    "open_turn": [
        (
            ', f"User: {user}\\nTime: {time}\\n{text}"',
            ', [{"type": "text", "text": f"{user}, {time}: {text}"}]',
        ),
        ("return RULES,", "return RULES.strip(),"),
    ],
    "prepare": [
        (
            """
def prepare(messages):
    marker = {"type": "ephemeral", "ttl": "1h"}
    for message in (messages[0], messages[-1]):
        message["content"] = [{"type": "text", "text": message["content"], "cache_control": marker}]
    return {"messages": [*messages, {"role": "user", "content": f"(Progress: {len(messages)}.)"}]}""",
        )
    ],
    "write_index": [
        (
            """
import json
def write_index(old):
    return json.dumps({"said": [message["content"] for message in old if message["role"] == "user"]})""",
        )
    ],
}

WRONG = {
    "attention": [
        ("np.sqrt(width)", "np.sqrt(width + 0.01)", "Expected"),
        ("k.T", "k", "of your cell raised ValueError"),
        ("    return weights @ v", "    print(weights @ v)", "`return` missing"),
        ("def attention(q, k, v)", "def attention(q, k, v, mask)", "attention(q, k, v)"),
    ],
    "KVCache": [
        ("def length", "def size", "length(self)"),
        ("np.concatenate(", "(", "Join the pieces"),
        ("        self.values = [", "        self.length = 0\n        self.values = [", "hides the method"),
        ("self.values[layer].append(v)", "self.values[layer].append(k)", "Expected"),
    ],
    "generate": [("unseen = new[-1:]", "prompt += (unseen := new[-1:])", "changes `prompt`")],
    "chained_keys": [
        ("hash((key, tuple(tokens[start : start + size])))", "tokens[: start + size]", "Use a tuple"),
        ("key = hash((key, ", "key += hash((", "same key"),
        ("key = hash((key, ", "key ^= hash((", "same key"),
        (
            "hash((key, tuple(tokens[start : start + size])))",
            "''.join(map(str, tokens[: start + size]))",
            "same key",
        ),
    ],
    "lay_out": [
        ('{"type": "ephemeral"}', '{"cache_control": {"type": "ephemeral"}}', "Yours is"),
        ('{"role": "user", "content": question}', "question", "list of dicts"),
        (
            '"content": system}',
            '"content": system, "cache_control": {"type": "ephemeral"}}',
            "not on the message",
        ),
        ("(0, 1, 2)", "(2, 1, 0)", "could still be read"),
    ],
    "system_prompt": [
        ('("directory", "platform", "shell", "locale")', "facts", "should not be in"),
        (
            '("directory", "platform", "shell", "locale")',
            '("shell", "locale", "directory", "platform")',
            "order",
        ),
    ],
    "user_message": [("told.get(name) != value", "name not in told", "is missing")],
    "open_turn": [
        ("return RULES,", "return user + RULES,", "from user to user"),
        ("return RULES,", "return RULES + time,", "time"),
        ("return RULES,", "return RULES[:500],", "whole of RULES"),
        (", sort_keys=True", "", "keys"),
    ],
    "prepare": [
        (', "cache_control": marker}\n', "}\n", "marker"),
        (', "ttl": "1h"', "", "pause"),
    ],
    "write_index": [('== "user"', '== "user" and "harness" not in message["content"]', "not two")],
}
