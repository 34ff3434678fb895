"""Makes sample_log.jsonl: two interleaved support chats and a title call, on the Anthropic simulator.

Three things go wrong: a clock in the second chat's system prompt, and in the first a tidied message and a
long pause. Run it as `python data/make_sample_log.py`.
"""

from pathlib import Path

from labkit import connect

POLICY = "You answer questions about orders at a bicycle shop.\n" + "".join(
    f"Policy {number}: parts of class {number} may be returned within {10 + number} days if unused.\n"
    for number in range(1, 71)
)
MARKER = {"type": "ephemeral"}


def make(log: Path) -> None:
    log.unlink(missing_ok=True)
    server = connect("sim:anthropic", log=log)
    clock = server.server.clock

    def say(history: list[dict], system: str, text: str) -> None:
        history.append({"role": "user", "content": text})
        opening = {"role": "system", "content": [{"type": "text", "text": system, "cache_control": MARKER}]}
        history.append(server.ask([opening, *history], cache_control=MARKER).message)
        clock.advance(25)

    steady: list[dict] = []
    clocked: list[dict] = []
    for turn in range(1, 7):
        if turn == 4:
            steady[2]["content"] = "(order list removed to save tokens)"
        if turn == 6:
            clock.advance(600)
        orders = "".join(f"\norder {turn}{item:02}: one part of class {item}" for item in range(1, 21))
        say(steady, POLICY, f"Which of these can I still return?{orders}")
        if turn == 1:
            server.ask([{"role": "system", "content": "Give this chat a short title."}, steady[0]])
        if turn < 5:
            say(clocked, f"Now: {clock.now():%Y-%m-%d %H:%M:%S}\n{POLICY}", f"第 {turn} 类零件可以退货吗？")


if __name__ == "__main__":
    make(Path(__file__).with_name("sample_log.jsonl"))
