import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from labkit.prefix.cache import PrefixCache
from labkit.prefix.matcher import common_prefix, first_difference
from labkit.prompt.clock import VirtualClock

prompts = st.lists(st.integers(0, 2), min_size=1, max_size=14)


def ids(tokens):
    return np.array(tokens, dtype=np.int32)


def prefixes(tokens):
    return [tuple(tokens[:length]) for length in range(1, len(tokens) + 1)]


@given(prompts, prompts)
def test_common_prefix_counts_the_shared_prefixes(a, b):
    assert common_prefix(a, b) == len(set(prefixes(a)) & set(prefixes(b)))


def test_first_difference_counts_characters_not_bytes():
    found = first_difference("现在😀是 09:30 。", "现在😀是 09:31 。", context=4)
    assert (found.index, found.before, found.old, found.new) == (9, "09:3", "0 。", "1 。")
    assert first_difference("abc", "abcdef") is None
    assert first_difference("abcdef", "abc").old == "def"


@given(st.lists(prompts, max_size=25), st.integers(0, 30))
def test_eviction_equals_an_lru_over_single_tokens(requests, capacity):
    cache = PrefixCache(capacity, cut=lambda payload, start, stop: payload[start:stop])
    oldest_first = {}
    for tokens in requests:
        match = cache.match(ids(tokens))
        assert match.length == sum(prefix in oldest_first for prefix in prefixes(tokens))
        payloads = [item for entry in match.entries for item in entry.payload]
        assert payloads[: match.length] == prefixes(tokens)[: match.length]

        cache.store(ids(tokens), payload=prefixes(tokens))
        for prefix in reversed(prefixes(tokens)):
            oldest_first[prefix] = oldest_first.pop(prefix, None)
        while len(oldest_first) > capacity:
            del oldest_first[next(iter(oldest_first))]
        assert cache.size_tokens == len(oldest_first)


@given(
    st.lists(st.tuples(prompts, st.integers(0, 6), st.sampled_from([3, 10]), st.integers(1, 14)), max_size=20)
)
def test_expiry_equals_a_deadline_for_each_prefix(requests):
    clock = VirtualClock()
    cache, alive_until, stored_until = PrefixCache(clock=clock), {}, {}
    for tokens, pause, ttl, cut in requests:
        clock.advance(pause)
        match = cache.match(ids(tokens))
        assert match.length == sum(alive_until.get(prefix, 0) > clock() for prefix in prefixes(tokens))
        found = [e.end for e in match.entries if e.end <= match.length and e.stored_until > clock()]
        assert found == [len(p) for p in prefixes(tokens) if stored_until.get(p, 0) > clock()]

        ends = {len(tokens): 3, min(cut, len(tokens)): ttl}
        cache.store(ids(tokens), ends=ends)
        for end, seconds in ends.items():
            whole = tuple(tokens[:end])
            stored_until[whole] = max(stored_until.get(whole, 0), clock() + seconds)
            for prefix in prefixes(whole):
                alive_until[prefix] = max(alive_until.get(prefix, 0), clock() + seconds)


def test_scopes_share_nothing():
    cache = PrefixCache()
    cache.store(ids([1, 2, 3]), "tenant a")
    assert [cache.match(ids([1, 2, 3]), scope).length for scope in ("tenant a", "tenant b")] == [3, 0]


@given(prompts, prompts, st.sampled_from([np.int32, np.int64, np.uint32]))
def test_the_type_of_integer_makes_no_difference(stored, asked, dtype):
    cache = PrefixCache()
    cache.store(ids(stored[:4]))
    cache.store(ids(stored))
    assert cache.match(np.array(asked, dtype)).length == common_prefix(stored, asked)
