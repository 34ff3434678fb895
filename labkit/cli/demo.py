import json

import click

RULES = 112  # about 2,000 tokens
TASKS = 3  # the fewest whose median leaves out the one cold request
PATIENCE_SECONDS = 8  # with a silent hub, short enough for the toy to have run within 20


@click.command()
@click.option("--model", help="toy, a hub name or a folder.  [default: SmolLM2-135M, or the toy if offline]")
@click.option("--json", "as_json", is_flag=True, help="Print the medians as JSON.")
def demo(model: str | None, as_json: bool) -> None:
    """Move one line of a prompt, and watch a full prefill become a cache hit."""
    from labkit.experiments import reference
    from labkit.model.hub import DEFAULT_MODEL, ModelUnavailable, fetch_model
    from labkit.serving.client import connect

    click.echo(f"Loading {model or DEFAULT_MODEL}", err=True)
    if not model:
        try:
            fetch_model(DEFAULT_MODEL, patience_seconds=PATIENCE_SECONDS)
        except ModelUnavailable as error:
            click.echo(f"{error}\nUsing the toy model instead.", err=True)
            model = "toy"
    server = connect(model or DEFAULT_MODEL)

    replies = reference.run(server, RULES, TASKS, progress=True)
    results = {layout: reference.medians(replies[layout]) for layout in reference.LAYOUTS}
    if as_json:
        click.echo(json.dumps({"evidence": server.label, **results}, indent=2))
        return
    click.echo(f"{server.label}; the median of {TASKS} tasks under the same {RULES} rules\n")
    click.echo(f"{'where the task goes':<22}{'prompt tokens':>14}{'cached':>9}{'first token':>14}")
    for place, row in zip(("before the rules", "after the rules"), results.values(), strict=True):
        cached = "?" if row["cached_tokens"] is None else f"{row['cached_tokens']:,}"
        click.echo(
            f"{place:<22}{row['prompt_tokens']:>14,}{cached:>9}{row['ttft_seconds'] * 1000:>11,.0f} ms"
        )
    if not server.label.startswith("simulated"):
        first, last = (row["ttft_seconds"] for row in results.values())
        click.echo(f"\nThe first token came {first / last:.0f} times sooner. `labkit lab` shows why.")
