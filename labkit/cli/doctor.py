import sys

import click


@click.command()
def doctor() -> None:
    """Check the set-up, and name the fix for each problem."""
    from labkit.cli.examination import examine

    failed = False
    for finding in examine():
        status = "ok" if not finding.fix else "FAIL" if finding.required else "note"
        failed |= status == "FAIL"
        click.echo(f"{status:<5}{finding.name}: {finding.detail}")
        if finding.fix:
            click.echo(f"     fix: {finding.fix}")
    sys.exit(int(failed))
