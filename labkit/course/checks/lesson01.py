import math
from collections.abc import Callable

import numpy as np

from labkit.course.exercises import Mistake, exercise, name_the_mistake
from labkit.model.attention import softmax


@exercise
def scaled_lookup(lookup: Callable[..., np.ndarray]) -> None:
    rng = np.random.default_rng(0)
    query, keys, values = rng.normal(size=16), rng.normal(size=(5, 16)), rng.normal(size=(5, 16))
    scores = keys @ query
    name_the_mistake(
        lookup(query, keys, values),
        softmax(scores / 4) @ values,
        {
            "the scores are not scaled": softmax(scores) @ values,
            "you divide by the width; the spread grows only as its square root": softmax(scores / 16)
            @ values,
            "you scale by the number of keys, not by their width": softmax(scores / math.sqrt(5)) @ values,
            "you scale after the softmax, when the damage is done": softmax(scores) @ values / 4,
            "you mix the keys; keys are matched, values are returned": softmax(scores / 4) @ keys,
            "these are the weights; use them to mix the values": softmax(scores / 4),
        },
    )


@exercise
def causal_weights(weights_of: Callable[[np.ndarray], np.ndarray]) -> None:
    scores, past = np.random.default_rng(0).normal(size=(5, 5)), np.tri(5, dtype=bool)
    with np.errstate(invalid="ignore"):
        got = np.asarray(weights_of(scores.copy()))
    if got.shape == scores.shape and np.isnan(got[0]).all():
        raise Mistake("the first token sees nothing: a token may look at itself")
    name_the_mistake(
        got,
        softmax(np.where(past, scores, -np.inf)),
        {
            "nothing is masked, so tokens see the future": softmax(scores),
            "a score of 0 still earns weight; hide the future with -inf": softmax(scores * past),
            "you mask after the softmax, so the rows no longer sum to 1": softmax(scores) * past,
            "you hide the past and keep the future": softmax(np.where(past.T, scores, -np.inf)),
        },
    )


@exercise
def lead_needed(lead: Callable[[int], float]) -> str:
    rivals = np.array([1, 10, 100_000])
    name_the_mistake(
        [lead(int(count)) for count in rivals],
        np.log(9 * rivals),
        {
            "that lead only ties with the rivals, for 50%; 90% is nine times their total": np.log(rivals),
            "90% is nine times the rivals' total, not ten times": np.log(10 * rivals),
            "that is the ratio of the weights; the lead is its logarithm": 9 * rivals,
            "softmax uses e, so take the natural logarithm": np.log10(9 * rivals),
        },
    )
    return f"a lead of {lead(10):.1f} beats 10 rivals, and 100,000 take {lead(100_000):.1f}"
