"""What stands in for tokens when the provider's tokenizer is unknown? A hash of every 16 bytes of text.

Equal text gives equal stand-ins, so the prefix cache can match them as it matches tokens. A section is one
message, a system prompt, the tools or the settings, in a form that is the same for all three APIs.
"""

import json
import marshal
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.audit.formats import ForeignFormat, foreign_message
from labkit.audit.likeness import landmarks
from labkit.prompt.messages import Json, Markable, Marker

STAND_IN_BYTES = 16
STAND_IN_TOKENS = 4  # when the log gives no counts to scale by
MEDIA_BYTES = 4000  # an image or a file counts as 1,000 tokens, however long its base64 is
TEXT_IN_MEMORY_BYTES = 8 * 2**20

MARKERS = tuple(Markable.model_fields)
MEDIA = ("image", "image_url", "input_image", "input_audio", "file", "input_file", "document")
CALLS = ("tool_use", "function_call", "custom_tool_call")
RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
REASONING = ("thinking", "redacted_thinking", "reasoning")
REASONING_FIELDS = ("reasoning_details", "reasoning_content", "reasoning")

# Multiply-shift hashing, which NumPy does for a whole text at once.
_MULTIPLIERS = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93], dtype=np.uint64
)

Content = tuple[str, str, Markable | None]  # text, kind, markers


@dataclass(eq=False, slots=True)
class Section:
    role: str  # a message's role, "tools" or "settings"
    stand_ins: bytes  # uint32: one for the role, then the text's
    size: int  # in stand-ins
    digest: int  # markers are no part of it: moving one changes no token
    blocks: tuple[tuple[int, str, Markable | None], ...]  # end, kind, markers
    text_span: tuple[int, int]
    landmarks: Sequence[int]
    calls: tuple[str, ...]  # the ids of the tool calls that it makes...
    results: tuple[str, ...]  # ...and of those that it answers

    def holds(self, kind: str) -> bool:
        return any(block[1] == kind for block in self.blocks)


def size(sections: Iterable[Section]) -> int:
    return sum([section.size for section in sections])


class Sections:
    """Converts each distinct section once, though every turn resends it. Its text waits in a scratch file."""

    def __init__(self) -> None:
        self._known: dict[int, Section] = {}
        self._text_end = 0

    def __enter__(self) -> "Sections":
        self._texts = tempfile.SpooledTemporaryFile(TEXT_IN_MEMORY_BYTES)
        return self

    def __exit__(self, *error: object) -> None:
        self._texts.close()

    def of(self, messages: list[Any]) -> list[Section]:
        # marshal is the quickest way to bytes that keeps key order. Version 2 gives equal values equal bytes.
        keys = [hash(marshal.dumps(message, 2)) for message in messages]
        known = self._known
        return [known.get(key) or self._add(key, item) for key, item in zip(keys, messages, strict=True)]

    def text(self, sections: Iterable[Section]) -> bytes:
        texts = []
        for section in sections:
            self._texts.seek(section.text_span[0])
            texts.append(self._texts.read(section.text_span[1]))
        self._texts.seek(self._text_end)
        return b"\n".join(texts)

    def _add(self, key: int, message: Any) -> Section:
        if name := foreign_message(message):
            raise ForeignFormat(name)
        role, contents = _read_message(message)
        padded, texts, blocks = bytearray(_pad(role.encode(errors="replace"))), [], []
        for content, kind, markers in contents:
            texts.append(content.encode(errors="surrogatepass"))
            padded += _pad(texts[-1])
            blocks.append((len(padded) // STAND_IN_BYTES, kind, markers))
        stand_ins, text = _hash_runs(padded), b"\n".join(texts)
        span = self._text_end, self._texts.write(text)
        self._text_end += len(text)
        marks = landmarks(text, with_ends=role in ("system", "developer"))
        length, digest = len(padded) // STAND_IN_BYTES, hash(stand_ins)
        self._known[key] = Section(
            role, stand_ins, length, digest, tuple(blocks), span, marks, *_ids(message)
        )
        return self._known[key]


def _pad(text: bytes) -> bytes:
    """By at least one byte, so that lengthening a text always changes its last stand-in."""
    return text + bytes(STAND_IN_BYTES - len(text) % STAND_IN_BYTES)


def _hash_runs(padded: bytes | bytearray) -> bytes:
    words = np.frombuffer(padded, dtype=np.uint32).reshape(-1, len(_MULTIPLIERS))
    return (words @ _MULTIPLIERS >> np.uint64(32)).astype(np.uint32).tobytes()


OPEN_REPLY = _hash_runs(_pad(b"assistant"))  # every prompt ends by opening the assistant's turn


def read_marker(value: Any) -> Marker | None:
    return Marker(ttl=str(value["ttl"]) if value.get("ttl") else None) if isinstance(value, dict) else None


def _markers(item: Json) -> Markable | None:
    found = {name: read_marker(item[name]) for name in MARKERS if name in item}
    return Markable(**found) if found else None


def _ids(message: Json) -> tuple[tuple[str, ...], tuple[str, ...]]:
    calls = [call["id"] for call in message.get("tool_calls") or () if call.get("id")]
    results = [message["tool_call_id"]] if message.get("tool_call_id") else []
    content = message.get("content")
    for part in content if isinstance(content, list) else [message] if "type" in message else ():
        form = isinstance(part, dict) and part.get("type")
        if form in CALLS:
            calls.append(part.get("call_id", part.get("id")))
        elif form in RESULTS:
            results.append(part.get("call_id", part.get("tool_use_id")))
    return tuple(map(str, calls)), tuple(map(str, results))


def _read_message(message: Json) -> tuple[str, list[Content]]:
    if "role" not in message:  # a Responses item: a call, its result or reasoning
        role = "tool" if message["type"].endswith("_output") else "assistant"
        return role, [_read_part(message, role)]
    role = str(message["role"])
    kind = "system" if role == "developer" else role
    contents: list[Content] = []
    if len(message) > 2:
        reasoning = next(filter(None, map(message.get, REASONING_FIELDS)), None)
        for value, its_kind in ((message.get("name"), "name"), (reasoning, "reasoning")):
            if value:
                contents.append((value if isinstance(value, str) else _canonical(value), its_kind, None))
    contents += _read_content(message.get("content"), kind)
    for call in message.get("tool_calls") or filter(None, [message.get("function_call")]):
        function = call.get("function") or call.get("custom") or call
        arguments = function.get("arguments", function.get("input"))
        contents.append((f"{function.get('name')}({arguments})", "tool_call", _markers(call)))
    if contents and (markers := _markers(message)):  # gateways accept a marker on the message itself
        contents[-1] = (*contents[-1][:2], markers)
    return role, contents


def _read_content(content: Any, kind: str) -> Iterator[Content]:
    """A string and a list of one text part reach the model as the same tokens."""
    for part in content if isinstance(content, list) else [content] if content else []:
        yield _read_part(part, kind) if isinstance(part, dict) else (str(part), kind, None)


def _read_part(part: Json, kind: str) -> Content:
    form, markers = part.get("type"), _markers(part)
    kind = "reasoning" if form in REASONING else kind
    if isinstance(text := part.get("text", part.get("thinking")), str):
        return text, kind, markers
    if form in RESULTS:
        inner = list(_read_content(part.get("content", part.get("output")), "tool"))
        markers = markers or next((marked for _, _, marked in inner if marked), None)
        return "\n".join(text for text, _, _ in inner), "tool", markers
    if form in CALLS:
        arguments = part.get("arguments") or json.dumps(part.get("input"), ensure_ascii=False)
        return f"{part.get('name')}({arguments})", "tool_call", markers
    fields = {name: value for name, value in part.items() if name not in MARKERS and value is not None}
    if kind == "tools":  # written as sent, because key order reaches the tokens
        return json.dumps(fields.get("function", fields), ensure_ascii=False), kind, markers
    # Clients keep or drop an item's status and its empty lists as they please, and the model sees neither.
    text = _canonical({name: value for name, value in fields.items() if name != "status" and value != []})
    if form in MEDIA and '"text/plain"' not in text:
        label = f"[{form} {zlib.crc32(text.encode(errors='replace')):08x}]"
        text = label * (MEDIA_BYTES // len(label))
    return text, kind, markers


def _canonical(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
