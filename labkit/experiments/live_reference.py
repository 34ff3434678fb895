"""Does your own endpoint cache? The reference experiment, as small as will show it, for a few cents."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from labkit.errors import LabkitError
from labkit.experiments import reference
from labkit.experiments.markers import marker
from labkit.prompt.counting import count_tokens
from labkit.prompt.layout import marked
from labkit.prompt.messages import Json
from labkit.serving.prices import cost
from labkit.serving.reply import Reply
from labkit.serving.rules import profile, rules_for_model
from labkit.serving.usage import Usage

if TYPE_CHECKING:
    from labkit.serving.client import Connection

TASKS = 4  # DeepSeek first hits on the third
TOKENS_A_RULE = 13  # at least, under the tokenizers of hosted models


class LiveReference:
    """Nothing is sent until `run`. Replies are kept as they come, so after an error `run` carries on."""

    def __init__(self, server: "Connection", rules: int | None = None) -> None:
        if server.endpoint and server.endpoint.url.host == "api.anthropic.com":
            raise LabkitError("Anthropic's OpenAI-compatible endpoint never caches, so nothing was sent.")
        self.server = replace(server, announce=self._show)
        self.provider = rules_for_model(server.model) or profile("vllm")
        shortest_hit = max(1024, self.provider.minimum_tokens, self.provider.step_tokens)
        rules = rules or (shortest_hit + 512) // TOKENS_A_RULE
        # The layout that should hit goes first: if it does not, the other is not worth paying for.
        self.requests = {
            layout: list(map(self._marked, reference.batch(layout, rules, TASKS)))
            for layout in reversed(reference.LAYOUTS)
        }
        self.replies: dict[str, list[Reply]] = {layout: [] for layout in self.requests}

    def estimate(self) -> str:
        sizes = [count_tokens(m) for batch in self.requests.values() for m in batch]
        said = f"{len(sizes)} requests, about {round(sum(sizes), -2):,} prompt tokens in all"
        with suppress(LabkitError):
            priced = self.provider.change(price_model=self.server.model.rpartition("/")[2], prices=None)
            dollars = sum(cost(Usage(size, reference.OUTPUT_TOKENS, 0, size), priced) for size in sizes)
            return f"{said}: about ${max(dollars, 0.01):.2f} if nothing hits."
        return f"{said}. No price is known for {self.server.model}."

    def run(self) -> list[Json]:
        """A row for each layout: its last request, which the cache has had every chance to serve."""
        try:
            for layout, requests in self.requests.items():
                replies = self.replies[layout]
                for messages in requests[len(replies) :]:
                    replies.append(self.server.ask(messages, max_tokens=reference.OUTPUT_TOKENS))
                counts = [reply.usage and reply.usage.cached_tokens for reply in replies]
                if layout == "variable_last" and all(count == 0 for count in counts):
                    raise LabkitError("The endpoint cached nothing of a repeated prompt, so the run stopped.")
        except LabkitError as error:
            raise type(error)(
                f"{error}\n{self._done} replies are kept, and are not paid for again."
            ) from None
        finally:
            print()
        return [
            {"layout": layout} | reference.medians(self.replies[layout][-1:]) for layout in reference.LAYOUTS
        ]

    @property
    def _done(self) -> int:
        return sum(map(len, self.replies.values()))

    def _marked(self, messages: list[Json]) -> list[Json]:
        fields = marker(self.provider)
        return [marked(messages[0], fields), *messages[1:]] if fields else messages

    def _show(self, doing: str) -> None:
        print(f"\rRequest {self._done + 1} of {2 * TASKS}; {doing:<60}", end="", flush=True)
