from pathlib import Path

import click


@click.command()
@click.argument("model", required=False)
@click.option("--into", type=click.Path(file_okay=False, path_type=Path), help="A folder to carry elsewhere.")
def fetch(model: str | None, into: Path | None) -> None:
    """Download a model, or repair a broken copy (default: SmolLM2-135M, 270 MB).

    Set HF_ENDPOINT to use a mirror.
    """
    from labkit.model.hub import DEFAULT_MODEL, fetch_model

    click.echo(fetch_model(model or DEFAULT_MODEL, into))
