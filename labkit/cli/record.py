import click


@click.command()
@click.argument("name", required=False)
def record(name: str | None) -> None:
    """Remake one of the lessons' recordings, or list them."""
    from labkit.course import recordings

    if name:
        recordings.remake(name)
    else:
        click.echo("\n".join(recordings.names()))
