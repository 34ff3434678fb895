from pathlib import Path

import click

from labkit.cli.agent import workspace_option


@click.command()
@click.argument("run")
@workspace_option
@click.option("--list", "listing", is_flag=True, help="Only list the run's changes, with their numbers.")
@click.option("--from", "start", default=1, type=click.IntRange(1), help="Keep the changes before this one.")
@click.option("--yes", is_flag=True, help="Overwrite edits made by hand without asking.")
def undo(run: str, root: Path, listing: bool, start: int, yes: bool) -> None:
    """Put back every file that a run of the agent changed. This can be undone too."""
    from labkit.cli.session import runs
    from labkit.cli.session.console import say
    from labkit.cli.session.taking_back import by_path, edited_between, edited_since, take_back

    with runs.earlier_run(run, root) as (workspace, _):
        changes = [change for change in workspace.backups.changes() if change.number >= start]
        if not changes:
            say("There is nothing to undo.")
            return
        if listing:
            for change in changes:
                say(f"{change.number:>4}  {'created' if change.was_new else 'changed'} {change.path}")
            return

        warnings = [f"{path} was edited after the run." for path in edited_since(changes, workspace.root)]
        warnings += [
            f"{change.path} was edited by hand before change {change.number}. "
            f"To get that version back, add --from {change.number}."
            for change in edited_between(changes)
        ]
        for warning in warnings:
            say(warning, fg="yellow")
        if warnings and not yes:
            click.confirm("Undo anyway, and overwrite those edits?", abort=True)

        with runs.new_run(root) as (undoing, _):
            say(f"What these files hold now is kept as run {undoing.state.name}.")
            take_back(changes, undoing)
        for path, (first, *_) in by_path(changes).items():
            say(f"{'removed' if first.was_new else 'restored'} {path}")
