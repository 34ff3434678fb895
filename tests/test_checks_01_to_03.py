import numpy as np
import pytest

from labkit.course.checks import lesson01, lesson02, lesson03, quiz
from labkit.model.attention import softmax

PAST = np.tri(5, dtype=bool)


def generator(positions, feed=lambda text: text[-1:], same_cache=True, with_prompt=False):
    def generate(run, prompt, count):
        cache, text = {}, list(prompt)
        text.append(int(run(prompt, range(len(prompt)), cache)[-1].argmax()))
        for _ in range(count - 1):
            text.append(int(run(feed(text), positions(text), cache if same_cache else {})[-1].argmax()))
        return text if with_prompt else text[len(prompt) :]

    return generate


def newest(text):
    return [len(text) - 1]


def size(factor):
    return lambda layers, heads, kv_heads, head_dim, tokens, bytes_per_number: (
        factor * 2 * layers * kv_heads * head_dim * tokens * bytes_per_number
    )


def shared(a, b):
    return sum(a[:length] == b[:length] for length in range(1, min(len(a), len(b)) + 1))


def keys(key, partial=False):
    return lambda t, n: [hash(tuple(key(t, i, n))) for i in range(0, len(t) - (0 if partial else n - 1), n)]


def chat(system, user):
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


MISTAKES = {
    lesson01.scaled_lookup: {
        "not scaled": lambda q, k, v: softmax(k @ q) @ v,
        "square root": lambda q, k, v: softmax(k @ q / len(q)) @ v,
        "number of keys": lambda q, k, v: softmax(k @ q / len(k) ** 0.5) @ v,
        "after the softmax": lambda q, k, v: softmax(k @ q) @ v / 4,
        "mix the keys": lambda q, k, v: softmax(k @ q / 4) @ k,
        "are the weights": lambda q, k, v: softmax(k @ q / 4),
        "returns nothing": lambda q, k, v: None,
        "raised ZeroDivisionError": lambda q, k, v: 1 / 0,
    },
    lesson01.causal_weights: {
        "nothing is masked": softmax,
        "score of 0": lambda s: softmax(np.tril(s)),
        "after the softmax": lambda s: np.tril(softmax(s)),
        "hide the past": lambda s: softmax(np.where(PAST.T, s, -np.inf)),
        "look at itself": lambda s: softmax(np.where(PAST.T, -np.inf, s)),
    },
    lesson01.lead_needed: {
        "only ties": np.log,
        "not ten times": lambda n: np.log(10 * n),
        "ratio": lambda n: 9 * n,
        "natural": lambda n: np.log10(9 * n),
    },
    lesson02.generation: {
        "restart at 0": generator(lambda text: [0]),
        "positions are off": generator(lambda text: [len(text)]),
        "run again": generator(lambda text: range(len(text)), feed=list),
        "empty cache": generator(newest, same_cache=False),
        "without the prompt": generator(newest, with_prompt=True),
    },
    lesson02.cache_size: {
        "both are kept": size(1 / 2),
        "query heads": size(4),
        "queries are not kept": size(3 / 2),
        "every layer": size(1 / 3),
        "not of bytes": size(1 / 11),
    },
    lesson02.scores_in_step: {
        "every key": lambda n: 1,
        "its own key": lambda n: n,
        "no cache": lambda n: (n + 1) * (n + 2) // 2,
    },
    lesson03.matcher: {
        "after the first difference": lambda a, b: sum(x == y for x, y in zip(a, b, strict=False)),
        "last token must run even": shared,
        "not the cached one's": lambda a, b: shared(a[:-1], b[:-1]),
    },
    lesson03.chained_keys: {
        "not chained": keys(lambda t, i, n: t[i : i + n]),
        "unfinished": keys(lambda t, i, n: t[: i + n], partial=True),
        "its own block": keys(lambda t, i, n: t[:i]),
        "chain its key": keys(lambda t, i, n: t[max(0, i - n) : i + n]),
        "later tokens": keys(lambda t, i, n: [i, *t]),
    },
    lesson03.layout: {
        "still comes before": lambda rules, time, question: chat(time + rules, question),
        "no longer sees the time": lambda rules, time, question: chat(rules, question),
    },
}
CASES = [(check, named, answer) for check, answers in MISTAKES.items() for named, answer in answers.items()]


@pytest.mark.parametrize("check, named, answer", CASES, ids=[case[1] for case in CASES])
def test_each_mistake_is_named(check, named, answer):
    verdict = check(answer)
    assert verdict.status == "not yet" and named in verdict.detail


def test_a_generator_may_read_its_position_from_the_cache():
    def generate(run, prompt, count):
        cache = {}
        new = [int(run(prompt, range(len(prompt)), cache)[-1].argmax())]
        while len(new) < count:
            new.append(int(run(new[-1:], [cache[0][0].shape[1]], cache)[-1].argmax()))
        return new

    assert lesson02.generation(generate).status == "passed"


def test_the_quiz_gives_answers_away_only_afterwards(capsys):
    quiz.mark([1, 2, 5, 9, 13])
    quiz.mark([1, 2, 5, 9, 13], explain=True)
    assert capsys.readouterr().out.splitlines() == [
        *["15 of 16 right"] * 2,
        "Statement 1 is false: see lesson 3.",
    ]
