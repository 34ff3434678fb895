"""What is the least work that makes room? Dropping old steps, or blanking old results."""

from labkit.agent.history import request_tokens, split
from labkit.agent.loop import Agent, Policy
from labkit.prompt.counting import count_tokens

MASK = "[This old result was removed.]"


def sliding_window(window: int, level: float = 0.75) -> Policy:
    """Keeps the head, the request being worked on, and as many of the newest steps as fit."""

    def policy(agent: Agent) -> None:
        if (excess := request_tokens(agent) - level * window) > 0:
            head = split(agent.messages, 0).head
            parts = split(agent.messages, count_tokens(agent.messages[len(head) :]) - excess)
            agent.messages[:] = parts.head + parts.unfinished_request + parts.tail

    return policy


def mask_old_results(keep: int = 10, batch: int = 1) -> Policy:
    """Waits until `batch` results are older than the newest `keep`, then blanks them together."""

    def policy(agent: Agent) -> None:
        whole = [i for i, m in enumerate(agent.messages) if m["role"] == "tool" and m["content"] != MASK]
        if len(whole) >= keep + batch:
            for index in whole[: len(whole) - keep]:
                agent.messages[index] = agent.messages[index] | {"content": MASK}

    return policy
