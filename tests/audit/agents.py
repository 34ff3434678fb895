"""Seeded agents that speak any of the three APIs, in English or Chinese, with or without usage.

A message is (role, text), ("call", id, arguments) or ("result", id, text). Usage comes from a plain
comparison of texts here, which shares no code with the audit.
"""

import json
import os
import random
from itertools import product

from labkit.audit import audit

MARKER = {"type": "ephemeral"}
MODELS = {"chat": "gpt-4.1", "responses": "gpt-5", "messages": "claude-sonnet-4-6"}
SYLLABLES = "ka lo mi ren tus va pe dor shi an ul go bre nix to fa"
HANZI = "缓存前缀请求模型工具系统消息历史压缩标记时间用户回答文件订单仓库价格规则检查记录"
START = 1_799_100_000  # a Monday

EVERY_KIND = list(product(MODELS, ["en", "zh"], [False, True]))


class Speaker:
    def __init__(self, api, language, usage, seed=0):
        self.api, self.language, self.usage = api, language, usage
        self.random = random.Random(f"{api} {language} {usage} {seed}")
        self.system = self.text(self.random.randint(1300, 2600))
        self.tools = [(name, self.text(60)) for name in ("find", "read", "write")]
        self.log, self.stored = [], []

    def text(self, tokens):
        """New each time, of about four bytes a token."""
        pick, sentences, length = self.random, [], 0
        while length < 4 * tokens:
            if self.language == "zh":
                sentence = "".join(pick.choices(HANZI, k=pick.randint(8, 20))) + "。"
            else:
                words = ("".join(pick.choices(SYLLABLES.split(), k=2)) for _ in range(pick.randint(4, 10)))
                sentence = " ".join(words) + ". "
            sentences.append(sentence + pick.choice(["", "", "\n"]))
            length += len(sentences[-1].encode())
        return "".join(sentences).strip()

    def clock(self):
        minute = len(self.log)
        return f"现在是 9:{minute:02}。" if self.language == "zh" else f"It is 9:{minute:02}. "

    def step(self, tokens=500):
        id = f"id{self.random.getrandbits(40)}"
        return [("call", id, {"path": self.text(5), "limit": 3}), ("result", id, self.text(tokens))]

    def exchange(self, tokens=300):
        return [("assistant", self.text(tokens)), ("user", self.text(60))]

    def work(self, steps, tokens=500, **options):
        """A healthy conversation, whose history is returned."""
        history = [("user", self.text(80))]
        self.send(history, **options)
        for _ in range(steps):
            history += self.random.choice([self.step, self.exchange])(tokens)
            self.send(history, **options)
        return history

    def send(self, history, system=None, tools=None, mark=-1, **fields):
        """`mark` is the message that carries the Messages API's second marker."""
        system, tools = self.system if system is None else system, self.tools if tools is None else tools
        body = (
            {"model": MODELS[self.api]} | getattr(self, f"_{self.api}")(history, system, tools, mark) | fields
        )
        record = {"timestamp": START + 2 * len(self.log), "request": body}
        if self.usage:
            record["response"] = {"usage": self._usage(body["model"], [tools, system], history, mark)}
        self.log.append(record)
        return record

    def report(self):
        return audit(json.loads(json.dumps(self.log)))

    def _usage(self, model, head, history, mark):
        def flat(items):
            return (model + "".join(map(str, [*head, *items]))).encode()

        prompt = flat(history)
        if self.api == "messages":
            ends = [end for end in (flat([]), flat(history[: mark + 1 or None])) if len(end) >= 4096]
            read = max((len(end) for end in self.stored if prompt.startswith(end)), default=0) // 4
            written = max(0, max(map(len, ends), default=0) // 4 - read)
            self.stored += ends
            counts = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
            return counts | {"input_tokens": len(prompt) // 4 - read - written, "output_tokens": 1}
        shared = max((len(os.path.commonprefix([prompt, old])) for old in self.stored), default=0) // 4
        self.stored.append(prompt)
        name = "prompt" if self.api == "chat" else "input"
        cached = shared // 128 * 128 if shared >= 1024 else 0
        return {f"{name}_tokens": len(prompt) // 4 + 1, f"{name}_tokens_details": {"cached_tokens": cached}}

    def _chat(self, history, system, tools, mark):
        def message(kind, *rest):
            if kind == "call":
                function = {"name": "read", "arguments": json.dumps(rest[1], ensure_ascii=False)}
                return {
                    "role": "assistant",
                    "tool_calls": [{"id": rest[0], "type": "function", "function": function}],
                }
            if kind == "result":
                return {"role": "tool", "tool_call_id": rest[0], "content": rest[1]}
            return {"role": kind, "content": rest[0]}

        opening = [("system", system)] if system else []
        functions = [{"type": "function", "function": {"name": n, "description": d}} for n, d in tools]
        return {"messages": [message(*each) for each in [*opening, *history]], "tools": functions}

    def _responses(self, history, system, tools, mark):
        def item(kind, *rest):
            if kind == "call":
                arguments = json.dumps(rest[1], ensure_ascii=False)
                return {"type": "function_call", "call_id": rest[0], "name": "read", "arguments": arguments}
            if kind == "result":
                return {"type": "function_call_output", "call_id": rest[0], "output": rest[1]}
            return {"role": kind, "content": rest[0]}

        functions = [{"type": "function", "name": name, "description": text} for name, text in tools]
        return {"instructions": system, "input": [item(*each) for each in history], "tools": functions}

    def _messages(self, history, system, tools, mark):
        def message(kind, *rest):
            if kind == "call":
                block = {"type": "tool_use", "id": rest[0], "name": "read", "input": rest[1]}
                return {"role": "assistant", "content": [block]}
            if kind == "result":
                block = {"type": "tool_result", "tool_use_id": rest[0], "content": rest[1]}
                return {"role": "user", "content": [block]}
            return {"role": kind, "content": [{"type": "text", "text": rest[0]}]}

        messages = [message(*each) for each in history]
        messages[mark]["content"][-1]["cache_control"] = MARKER
        return {
            "system": [{"type": "text", "text": system, "cache_control": MARKER}] if system else [],
            "messages": messages,
            "tools": [{"name": name, "description": text, "input_schema": {}} for name, text in tools],
        }
