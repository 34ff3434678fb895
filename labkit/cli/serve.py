import time
from typing import Any

import click


@click.command()
@click.option("--model", required=True, help="toy, a hub name, a folder or sim:PROFILE.")
@click.option(
    "--port", default=8000, type=click.IntRange(0, 65535), show_default=True, help="0 picks a free one."
)
@click.option("--dtype", default="float32", type=click.Choice(["float32", "bfloat16"]), show_default=True)
@click.option("--cache-mib", default=512, type=click.IntRange(0), show_default=True, help="Most K/V to keep.")
@click.option("--window", type=click.IntRange(1), help="A smaller context window, in tokens.")
def serve(model: str, port: int, dtype: str, cache_mib: int, window: int | None) -> None:
    """Serve Chat Completions on loopback."""
    from labkit.serving import loopback
    from labkit.serving.client import load_server

    if model == "live":
        raise click.UsageError("A live endpoint is a server already: point your client at it.")
    simulated = model.startswith("sim:")
    options: dict[str, Any] = (
        {"clock": time.monotonic} if simulated else {"dtype": dtype, "cache_bytes": cache_mib * 2**20}
    )
    loopback.serve(
        lambda: load_server(model, window=window, **options),
        port,
        announce=lambda server, url: click.echo(f"Serving at {url} ({server.label}). Ctrl-C stops it."),
    )
