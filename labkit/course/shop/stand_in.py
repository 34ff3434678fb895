"""Who plays the model offline? A few rules, and no model at all.

The stand-in is a pure function of the request. It has no script, no memory and no sight of the policy, so
what has left the context it must fetch again or get wrong. It knows only the sample project.
"""

import json
import re
from typing import Any

from labkit.agent.history import CONTEXT, is_shortened
from labkit.course.shop.extract import sentences, sum_basic, words
from labkit.course.shop.project import KINDS, ZONES
from labkit.language import _
from labkit.prompt.messages import ChatRequest, Function, Message, ToolCall

LABEL = _("a rule-based stand-in, not a model")
DECLINED = (
    "I am a rule-based stand-in, not a model. I can only look up and fix the prices of labkit's sample "
    'project, as in "Make the checks pass". For anything else use --model live, or '
    "--model HuggingFaceTB/SmolLM2-1.7B-Instruct for simple questions about files."
)
_PRICE = re.compile(rf"\b(?:{'|'.join(ZONES)})_(?:{'|'.join(KINDS)})_[a-z]+_[a-z]+\b")
_FIX = re.compile(r"\b(fix|correct|repair|make\b.{0,40}\bpass)\b", re.IGNORECASE)
_HANDS_OFF = re.compile(r"\b(leave|stays?|off limits|alone|skip|not|never|don't)\b", re.IGNORECASE)
_SUMMARISE = re.compile(r"\bsummari[sz]e the conversation", re.IGNORECASE)
_TICKET = re.compile(r"\b[A-Z]{2,}-\d+\b")
_OLD_PRICE = re.compile(r"\b(old|previous|former|earlier) (price|value|figure|number)", re.IGNORECASE)


def stand_in(request: ChatRequest) -> Message:
    view = _View(request)
    if _SUMMARISE.search(view.order):
        limit = re.search(r"(\d{1,4}) words", view.order)
        return Message(
            role="assistant", content=sum_basic(view.dialogue[:-1], int(limit[1]) if limit else 120)
        )
    if view.results and view.results[-1].startswith("Error: The user declined") and view.calls:
        return view.answer("You declined that call, so I have stopped.")
    if not (_FIX.search(view.order) or _PRICE.search(view.order)):
        return view.answer(DECLINED)
    if not any("tariff.txt" in text for text in view.said + view.results):
        return view.answer(DECLINED) if view.tried("list_dir") else view.call("list_dir", path=".")
    return _fix(view) if _FIX.search(view.order) else _look_up(view)


def _look_up(view: "_View") -> Message:
    price = _PRICE.findall(view.order)[0]
    if cents := view.tariff(price):
        return view.answer(f"The tariff's latest price for {price} is {cents} cents.")
    return view.fetch(price, "tariff.txt", whole=not view.can_search)


def _fix(view: "_View") -> Message:
    rules = [sentence for text in view.said for sentence in sentences(text) if _is_rule(sentence)]
    orders = [sentence for sentence in sentences(view.order) if _FIX.search(sentence)]
    if "delegate" in view.offered:
        brief = " ".join([*dict.fromkeys(rules), *orders, "The prices come from tariff.txt."])
        return view.answer(view.results[-1]) if view.tried("delegate") else view.call("delegate", task=brief)

    whole = (result for result in reversed(view.results) if not is_shortened(result))
    check = next((result for result in whole if re.search(r"^Check (passed|failed)", result, re.M)), None)
    if check is None:
        if view.tried("run_check") and view.results[-1].startswith(("No check", "Error")):
            return view.answer('I need a check to tell me what is wrong: --check "python check.py".')
        return view.call("run_check")
    if "prices differ from tariff.txt" not in check:
        return view.answer(DECLINED)

    named = set(words(" ".join(orders)))
    zones, kinds = named & set(ZONES) or ZONES, named & set(KINDS) or KINDS
    only = _PRICE.findall(" ".join(orders))
    frozen = _PRICE.findall(" ".join(filter(_HANDS_OFF.search, rules)))
    for price, cents in re.findall(rf"^FAILED ({_PRICE.pattern}) is (\d+)", check, re.MULTILINE):
        zone, kind, *_rest = price.split("_")
        if zone in zones and kind in kinds and price in (only or [price]) and price not in frozen:
            return _correct(view, price, cents, rules)
    edited = [found for name, given in view.calls if name == "edit_file" for found in _PRICE.findall(given)]
    return view.answer(f"Corrected {', '.join(dict.fromkeys(edited))}." if edited else "I changed nothing.")


def _correct(view: "_View", price: str, cents: str, rules: list[str]) -> Message:
    path, line = f"shop/{price.split('_')[0]}.py", f"{price} = {cents}"
    if view.tried("edit_file", line):
        return view.answer(f"My edit to {price} did not work, so I have stopped.")
    # Its habit, like many agents', is to read a module whole before it edits, and to search a data file.
    if not any(line in result for result in view.results):
        return view.fetch(price, path, whole=True)
    if not (agreed := view.tariff(price)):
        return view.fetch(price, "tariff.txt", whole=not view.can_search)
    remarks = _TICKET.findall(" ".join(rules))[-1:] + (
        [f"was {cents}"] if any(map(_OLD_PRICE.search, rules)) else []
    )
    comment = f"  # {', '.join(remarks)}" if remarks else ""
    return view.call("edit_file", path=path, old=line, new=f"{price} = {agreed}{comment}")


def _is_rule(sentence: str) -> bool:
    hands_off = _PRICE.search(sentence) and _HANDS_OFF.search(sentence)
    return bool(hands_off or _TICKET.search(sentence) or _OLD_PRICE.search(sentence))


def _gist(message: Message) -> str:
    """What a summary is made from: all that was said, and the first line of each result."""
    return message.text.partition("\n")[0] if message.role == "tool" else message.text.removeprefix(CONTEXT)


def _start_of_turn(messages: list[Message]) -> int:
    """The newest message from the user. A remark that a harness adds during the work is no new turn."""
    start, working = 0, False
    for index, message in enumerate(messages):
        if message.role == "assistant":
            working = any(call.function.name != "answer" for call in message.tool_calls or [])
        elif message.role == "user" and not message.text.startswith(CONTEXT):
            orders = bool(
                _FIX.search(message.text) or _PRICE.search(message.text) or _SUMMARISE.search(message.text)
            )
            if orders or not working:
                start, working = index, orders
    return start


def _unwrapped(function: Function) -> tuple[str, str]:
    if function.name == "use_tool":
        inner = json.loads(function.arguments)
        return inner["tool"], inner["arguments"]
    return function.name, function.arguments


class _View:
    """Everything the stand-in can see, which is the request and nothing else."""

    def __init__(self, request: ChatRequest) -> None:
        messages = request.messages
        turn = messages[_start_of_turn(messages) :]
        self.order = turn[0].text
        self.said = [m.text for m in messages if m.role != "tool" and m.text]
        self.dialogue = [_gist(m) for m in messages if m.role != "system"]
        self.results = [m.text for m in messages if m.role == "tool"]
        self.calls = [_unwrapped(call.function) for m in turn for call in m.tool_calls or []]
        self.offered = {tool.function["name"] for tool in request.tools}
        self.can_search = bool(self.offered & {"grep", "load_tool"})

    def tried(self, name: str, *mentioning: str) -> bool:
        return any(called == name and all(m in given for m in mentioning) for called, given in self.calls)

    def tariff(self, price: str) -> str | None:
        rows = [row for r in self.results if price in r for row in re.findall(rf"{price} (\d{{4}}) (\d+)", r)]
        return max(rows)[1] if rows else None

    def fetch(self, price: str, path: str, whole: bool) -> Message:
        """The first way to see the line that has not been tried in this turn."""
        if whole and not self.tried("read_file", path):
            return self.call("read_file", path=path)
        if whole and "search_notes" in self.offered and not self.tried("search_notes", price):
            return self.call("search_notes", text=price)
        if not self.tried("grep", price, path):
            return self.call("grep", pattern=price, path=path)
        return self.answer(f"I could not find {price} in {path}.")

    def answer(self, text: str) -> Message:
        return (
            self.call("answer", text=text)
            if "answer" in self.offered
            else Message(role="assistant", content=text)
        )

    def call(self, name: str, **arguments: Any) -> Message:
        if "use_tool" in self.offered and any(f'"name": "{name}"' in result for result in self.results):
            name, arguments = "use_tool", {"tool": name, "arguments": json.dumps(arguments)}
        elif name not in self.offered:
            if "load_tool" not in self.offered or self.tried("load_tool", name):
                return self.answer(f"I need the {name} tool for that, and I do not have it.")
            name, arguments = "load_tool", {"tool": name}
        function = Function(name=name, arguments=json.dumps(arguments, ensure_ascii=False))
        return Message(role="assistant", tool_calls=[ToolCall(id="", function=function)])
