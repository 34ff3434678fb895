import json
from pathlib import Path
from typing import Any

import click

workspace_option = click.option(
    "--workspace",
    "root",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The one folder that the agent may read and change.",
)


def _fields(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    fields = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not (name and equals):
            raise click.BadParameter("write it as NAME=VALUE, such as reasoning_effort=none.")
        try:
            fields[name] = json.loads(value)
        except ValueError:
            fields[name] = value
    return fields


@click.command()
@click.argument("task")
@workspace_option
@click.option(
    "--model", default="sim:anthropic", help="live, a hub name, a folder, or sim:PROFILE for the stand-in."
)
@click.option("--yes", is_flag=True, help="Allow every call without asking.")
@click.option("--sample", is_flag=True, help="First write the sample project into the (new) workspace.")
@click.option(
    "--check", metavar="COMMAND", help="A shell command to run after each change. It is no sandbox."
)
@click.option(
    "--timeout", default=60, type=click.IntRange(1), show_default=True, help="Seconds for the check."
)
@click.option("--window", type=click.IntRange(1), help="The context window, in tokens.")
@click.option("--compact", is_flag=True, help="Use the three-layer policy as the window fills.")
@click.option("--max-steps", default=100, type=click.IntRange(1), show_default=True)
@click.option("--resume", metavar="RUN", help="Make TASK a follow-up turn of an earlier run.")
@click.option("--log", type=click.Path(dir_okay=False), help="Append each request here, for `labkit audit`.")
@click.option(
    "--option",
    "fields",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_fields,
    help="A field for every request, such as reasoning_effort=none. VALUE is JSON or a word.",
)
def agent(
    task: str,
    root: Path,
    model: str,
    yes: bool,
    sample: bool,
    check: str | None,
    timeout: int,
    window: int | None,
    compact: bool,
    max_steps: int,
    resume: str | None,
    log: str | None,
    fields: dict[str, Any],
) -> None:
    """Give the mini agent a task. Each call is confirmed, and every change can be undone.

    By default a rule-based stand-in plays the model, offline, and knows only the sample project:

    labkit agent "Fix the bay letter prices" --workspace shop --sample
    """
    from labkit.agent import briefing
    from labkit.agent.layers import three_layers
    from labkit.agent.loop import Agent
    from labkit.agent.notes import Notes
    from labkit.agent.tools import CHECK_WARNING, coding_tools, confirmed
    from labkit.cli.session import console, runs
    from labkit.cli.session.check import shell_check
    from labkit.course.shop import stand_in
    from labkit.course.shop.project import copy_project, sample_check
    from labkit.errors import ContextOverflow
    from labkit.experiments.markers import automatic
    from labkit.serving.client import connect

    live, simulated = model == "live", model.startswith("sim:")
    on_engine = not (live or simulated)
    if compact and live and not window:
        raise click.UsageError("--compact needs --window with a live model, whose window labkit cannot see.")
    if live:
        server, options = connect(model, log=log), {}
    elif simulated:
        server = connect(model, log=log, window=window, responder=stand_in.stand_in)
        options = automatic(server.server.rules)
    else:
        server, options = (
            connect(model, log=log, window=window, cache_bytes=2**31),
            briefing.SMALL_MODEL_OPTIONS,
        )
    if sample:
        copy_project(root)

    with runs.earlier_run(resume, root) if resume else runs.new_run(root) as (workspace, history):
        name = workspace.state.name
        if resume and not history:
            raise click.UsageError(f"The run {name} has no conversation to resume. Start a new one.")
        console.say(f"This is run {name}. Follow it up with --resume {name}", dim=True)
        console.say(f'Undo its changes with: labkit undo {name} --workspace "{root}"', dim=True)
        console.say(f"{server.label}; {stand_in.LABEL}" if simulated else server.label, dim=True)

        run_check = shell_check(check, workspace, timeout) if check else None
        if check and yes:
            console.say(CHECK_WARNING, fg="yellow")
        if simulated and not check and (root / "tariff.txt").exists():
            run_check = sample_check(root)
        notes = Notes(workspace.state)
        tools = coding_tools(workspace, run_check) + ([notes.tool] if compact or notes.text() else [])
        if not history:
            # A compaction keeps the first user message as the task, so it must not be an example.
            history = briefing.briefing(workspace, with_examples=on_engine and not compact)
            if live:
                console.say(f"The model is told:\n{history[0]['content']}", dim=True)
        narrator = console.Narrator(server, announces_calls=yes)

        def keep_and_show(message: dict[str, Any]) -> None:
            runs.save(workspace, history)
            narrator.message(message)

        helper = Agent(
            server,
            tools if yes else confirmed(tools, console.confirm),
            history,
            [three_layers(workspace, window or server.server.window, notes)] if compact else [],
            max_steps,
            options | fields,
            narrator.reply,
            keep_and_show,
        )
        try:
            console.say(helper.run(task))
        except ContextOverflow as error:
            raise ContextOverflow(f"{error}\nThe window is full. --compact clears it as it fills.") from None
