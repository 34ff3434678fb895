import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import pytest

from labkit import connect
from labkit.serving.handler import MAX_BODY_BYTES

HI = [{"role": "user", "content": "你好"}]


@pytest.fixture(scope="module")
def url():
    command = [sys.executable, "-m", "labkit", "serve", "--model", "toy", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        yield re.search(r"http://127\.0\.0\.1:\d+/v1", process.stdout.readline())[0]
        process.terminate()
        assert "Traceback" not in process.stderr.read()


def test_loopback_answers_as_the_engine_does_in_process(url):
    client = openai.OpenAI(base_url=url, api_key="none", max_retries=0)
    assert [model.id for model in client.models.list()] == ["toy"]
    options = {"model": "toy", "messages": HI, "temperature": 0}
    expected = connect("toy").ask(HI, temperature=0, max_tokens=8).text

    # More than the server runs at once: if these went on after the caller left, the rest would time out.
    for _ in range(6):
        with client.chat.completions.create(**options, max_tokens=8000, stream=True) as abandoned:
            next(abandoned)
        with pytest.raises(openai.APITimeoutError):
            client.chat.completions.create(**options, max_tokens=8000, timeout=0.05)
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda _: client.chat.completions.create(**options, max_tokens=8, timeout=20), range(8))
        )
    assert {reply.choices[0].message.content for reply in replies} == {expected}
    assert replies[-1].usage.prompt_tokens_details.cached_tokens == replies[-1].usage.prompt_tokens - 1


BAD = {
    "Invalid JSON": (b'{"messages": [', 400),
    "recursion": (b"[" * 100_000, 400),
    "object": (b"[]", 400),
    "role": ({"messages": [{"role": "wizard", "content": "a"}]}, 400),
    "needs content": ({"messages": [{"role": "user"}]}, 400),
    "content.0.type": ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400),
    "at least 1": ({"messages": []}, 400),
    "n: ": ({"messages": HI, "n": 2}, 400),
    "logit_bias: not a supported": ({"messages": HI, "logit_bias": {"1": 1}}, 400),
    "response_format": ({"messages": HI, "response_format": {"type": "json_object"}}, 400),
    "reasoning_effort": ({"messages": HI, "reasoning_effort": "high"}, 400),
    "tool_choice": ({"messages": HI, "tool_choice": "required"}, 400),
    "temperature": ({"messages": HI, "temperature": float("nan")}, 400),
    "16 MiB": (b" " * (2 * MAX_BODY_BYTES), 413),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_request_gets_openais_error_shape(url, cause):
    body, status = BAD[cause]
    response = httpx2.post(
        f"{url}/chat/completions", content=body if isinstance(body, bytes) else json.dumps(body)
    )
    error = response.json()["error"]
    assert (response.status_code, sorted(error)) == (status, ["code", "message", "param", "type"])
    assert cause in error["message"]


def test_web_pages_and_unknown_paths_are_refused(url):
    assert httpx2.get(f"{url}/models", headers={"host": "rebound.example"}).status_code == 403
    assert httpx2.get(f"{url}/models", headers={"origin": "https://page.example"}).status_code == 403
    assert httpx2.get(f"{url}/embeddings").status_code == 404
