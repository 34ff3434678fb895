"""Whatever goes wrong in a turn, the history must stay one that a provider accepts."""

import pytest

from labkit.agent.loop import INTERRUPTED, Agent, StepLimit
from labkit.agent.tools import Tool, takes
from labkit.errors import ContextOverflow
from labkit.prompt.messages import Message
from labkit.serving.client import connect
from labkit.serving.rules import PROFILES


def interrupt():
    raise KeyboardInterrupt


TOOLS = [
    Tool("echo", "", takes("text"), lambda text: text),
    Tool("answer", "", takes("text"), lambda text: text),
    Tool("interrupt", "", takes(), interrupt),
]
ECHO, ANSWER = ("echo", '{"text": "hello"}'), ("answer", '{"text": "done"}')


def scripted(*steps, **fields):
    """Makes each step's calls in turn, and then replies in text."""
    waiting = list(steps)

    def responder(request):
        calls = [{"id": "", "function": {"name": n, "arguments": a}} for n, a in (waiting or [[]]).pop(0)]
        return Message(role="assistant", content="" if calls else "in text", tool_calls=calls)

    return Agent(connect("sim:vllm", responder=responder), TOOLS, **fields)


def results(agent):
    return [message["content"] for message in agent.messages if message["role"] == "tool"]


def test_a_turn_ends_at_an_answer_or_at_text_and_a_follow_up_reuses_the_prefix():
    replies = []
    agent = scripted([ECHO], [ANSWER], on_reply=replies.append)
    assert (agent.run("first"), agent.run("second")) == ("done", "in text")
    assert len(replies) == 3
    assert replies[2].usage.cached_tokens >= replies[1].usage.prompt_tokens - 16


def test_parallel_and_malformed_calls_each_get_a_result():
    agent = scripted([ECHO, ("echo", "{"), ("nothing", "{}")], [("answer", "{}")], [ANSWER])
    assert agent.run("go") == "done"
    assert [text.startswith("Error:") for text in results(agent)] == [False, True, True, True, False]


def test_an_answer_that_starts_like_an_error_still_ends_the_turn():
    assert (
        scripted([("answer", '{"text": "Error: is what it prints"}')]).run("go") == "Error: is what it prints"
    )


def test_ctrl_c_keeps_finished_results_and_the_conversation_can_go_on():
    agent = scripted([ECHO, ("interrupt", "{}"), ECHO])
    with pytest.raises(KeyboardInterrupt):
        agent.run("go")
    assert results(agent) == ["hello", INTERRUPTED, INTERRUPTED]
    assert agent.run("again") == "in text"


def test_the_step_limit_stops_a_turn_and_not_the_conversation():
    agent = scripted([ECHO], [ECHO], [ECHO], max_steps=2)
    with pytest.raises(StepLimit, match="2 steps"):
        agent.run("go")
    assert agent.run("again") == "in text"
    assert results(agent) == ["hello"] * 3


def test_policies_run_in_order_before_every_request():
    seen = []
    policies = [lambda agent, name=name: seen.append((name, len(agent.messages))) for name in "ab"]
    scripted([ECHO], [ANSWER], policies=policies).run("go")
    assert seen == [("a", 1), ("b", 1), ("a", 3), ("b", 3)]


@pytest.mark.parametrize("profile", PROFILES)
def test_each_server_s_overflow_reaches_the_caller(profile):
    agent = Agent(connect(f"sim:{profile}", window=300), TOOLS)
    with pytest.raises(ContextOverflow, match="300"):
        agent.run("word " * 400)
    assert len(agent.messages) == 1
