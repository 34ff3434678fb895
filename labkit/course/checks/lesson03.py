from collections.abc import Callable, Hashable
from typing import Any

from labkit.course.exercises import Mistake, exercise
from labkit.experiments.reference import rulebook
from labkit.serving.client import connect


@exercise
def matcher(reusable: Callable[[list[int], list[int]], int]) -> None:
    cases = [
        (
            [1, 2, 3, 4, 5],
            [1, 2, 9, 4, 5, 6],
            2,
            {4: "equal tokens after the first difference cannot be reused"},
        ),
        ([1, 2], [1, 2, 3, 4], 2, {1: "only the new prompt's last token must run, not the cached one's"}),
        ([1, 2, 3], [1, 2, 3], 2, {3: "the last token must run even on a full match, to give logits"}),
        ([1, 2, 3, 4], [1, 2], 1, {2: "the last token must run even on a full match, to give logits"}),
        ([7], [8, 9], 0, {}),
    ]
    for cached, new, right, mistakes in cases:
        if (got := reusable(cached, new)) != right:
            raise Mistake(mistakes.get(got, f"for {cached} then {new} the answer is {right}, not {got}"))


@exercise
def chained_keys(keys_of: Callable[[list[int], int], list[Hashable]]) -> None:
    base = list(keys_of([1, 2, 3, 4, 5, 6, 7], 2))
    if len(base) != 3:
        raise Mistake("seven tokens make three full blocks of two; an unfinished block gets no key")
    early, late = list(keys_of([9, 2, 3, 4, 5, 6], 2)), list(keys_of([1, 2, 3, 4, 5, 9], 2))
    if early[0] == base[0] or late[2] == base[2]:
        raise Mistake("a key must depend on every token of its own block")
    if early[1] == base[1]:
        raise Mistake("the keys are not chained: a block after an edit keeps its key")
    if early[2] == base[2]:
        raise Mistake("you chain the previous block's tokens; chain its key, which covers all before it")
    if late[:2] != base[:2]:
        raise Mistake("a key depends on later tokens, so no prefix could ever match")


@exercise
def layout(build: Callable[[str, str, str], list[dict[str, Any]]]) -> str:
    server, rules = connect("sim:sglang"), rulebook(60)
    for time, question in (("09:30", "Where is my order?"), ("11:45", "Can I pay by invoice?")):
        messages = build(rules, time, question)
        for name, text in {"rules": rules, "time": time, "question": question}.items():
            if not any(text in message["content"] for message in messages):
                raise Mistake(f"the model no longer sees the {name}: move it, do not drop it")
        usage = server.ask(messages).usage
    assert usage
    share = (usage.cached_tokens or 0) / usage.prompt_tokens
    if share < 0.9:
        raise Mistake(f"only {share:.0%} is reused: something that changes still comes before the rules")
    return f"{share:.0%} of the second request is reused ({server.label})"
