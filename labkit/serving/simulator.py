"""What would a provider report? Real tokens and the real prefix cache under its rules, with no model."""

import threading
from collections.abc import Callable, Iterator

import numpy as np

from labkit.errors import LabkitError
from labkit.prompt.clock import VirtualClock
from labkit.prompt.messages import ChatRequest, Message
from labkit.prompt.template import ChatML, Prompt, Template
from labkit.prompt.tool_text import wrap_contents
from labkit.serving.breakpoints import plan_breakpoints
from labkit.serving.pairs import check_pairs
from labkit.serving.protocol import Finish
from labkit.serving.provider_cache import ProviderCache
from labkit.serving.reply_text import name_calls
from labkit.serving.rules import Rules, all_profiles, rules_for_model
from labkit.serving.usage import Usage
from labkit.serving.window import render_within

Responder = Callable[[ChatRequest], Message]


def placeholder_reply(request: ChatRequest) -> Message:
    return Message(
        role="assistant", content="This reply is simulated: no model ran, and only the usage means anything."
    )


class Simulator:
    def __init__(
        self,
        rules: Rules,
        *,
        clock: Callable[[], float] | None = None,
        responder: Responder = placeholder_reply,
        template: Template | None = None,
        window: int | None = None,
    ) -> None:
        """`template` swaps in a real model's tokens. It has no blocks, so it suits no breakpoint rules."""
        self.rules, self.responder, self.window = rules, responder, window or rules.window
        self.name, self.label = rules.price_model or rules.name, rules.label
        self.template = template or ChatML(**rules.layout)
        self.clock = clock or VirtualClock()
        self.cache = ProviderCache(rules, self.clock)
        self._caches, self._given_window = {rules.name: self.cache}, window
        self._lock = threading.Lock()
        self._check_template(rules)

    def rules_for(self, model: str) -> Rules:
        """A provider's models differ, in their minimum above all. A learner's changed rules always hold."""
        if model == self.name or self.rules != all_profiles().get(self.rules.name):
            return self.rules
        named = rules_for_model(model)
        return named if named and named.provider and named.provider == self.rules.provider else self.rules

    def complete(self, request: ChatRequest) -> Iterator[str | Finish]:
        rules = self.rules_for(request.model)
        self._check_template(rules)
        check_pairs(_ids(request.messages))
        window = self.window if rules is self.rules else self._given_window or rules.window
        prompt = render_within(window, self.template, request, rules)
        message = self.responder(request)
        text = min([message.text, *(message.text.partition(stop)[0] for stop in request.stop)], key=len)
        whole = self.reply_tokens(message.model_copy(update={"content": text}))
        reply = whole[: request.output_limit]
        usage = self.account(request, prompt, reply)

        if len(reply) < len(whole):
            return iter([self.template.tokenizer.decode(reply).rstrip("\ufffd"), Finish("length", usage)])
        named = name_calls([call.function for call in message.tool_calls or []], usage)
        return iter([text, Finish("tool_calls" if named else "stop", usage, named)])

    def reply_tokens(self, message: Message) -> np.ndarray:
        [(reasoning, calls)] = wrap_contents([message])
        encode, end = self.template.tokenizer.encode, np.array([self.template.end_of_turn], dtype=np.int32)
        return np.concatenate([encode(reasoning + message.text), encode(calls), end])

    def account(self, request: ChatRequest, prompt: Prompt, reply: np.ndarray) -> Usage:
        plan, rules = None, self.rules_for(request.model)
        if rule := rules.breakpoints:
            plan = plan_breakpoints(rule, prompt.blocks, request.cache_control, request.prompt_cache_options)
        with self._lock:
            if rules.name not in self._caches:
                self._caches[rules.name] = ProviderCache(rules, self.clock)
            return self._caches[rules.name].serve(prompt.tokens, reply, plan, request.scope)

    def _check_template(self, rules: Rules) -> None:
        if rules.breakpoints and not isinstance(self.template, ChatML):
            raise LabkitError(f"The {rules.name} rules need block ends, which a model's template lacks.")


def _ids(messages: list[Message]) -> Iterator[tuple[str, list[str], list[str]]]:
    for index, message in enumerate(messages):
        results = [str(message.tool_call_id)] if message.role == "tool" else []
        yield f"messages[{index}]", [call.id for call in message.tool_calls or []], results
