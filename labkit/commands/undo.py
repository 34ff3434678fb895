from pathlib import Path

import click

from labkit.commands.agent import workspace_option


@click.command()
@click.argument("run")
@workspace_option
def undo(run: str, root: Path) -> None:
    """Put back every file that a run of the agent changed. This can be undone too."""
    from labkit.agent import console, runs

    originals = runs.earlier_run(run, root)[0].backups.originals()
    undoing = runs.new_run(root)
    undoing.restore(originals)
    for path, copy in originals.items():
        console.say(f"{'restored' if copy else 'removed'} {path}")
    console.say(f"What those files held until now is kept as run {undoing.state.name}.")
