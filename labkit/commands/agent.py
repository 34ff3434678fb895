from pathlib import Path

import click

workspace_option = click.option(
    "--workspace",
    "root",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The one folder that the agent may read and change.",
)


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
) -> None:
    """Give the mini agent a task. Each call is confirmed, and every change can be undone.

    By default a rule-based stand-in plays the model, offline, and knows only the sample project:

    labkit agent "Fix the bay letter prices" --workspace shop --sample
    """
    from labkit.agent import briefing, console, runs, stand_in
    from labkit.agent.layers import three_layers
    from labkit.agent.loop import Agent
    from labkit.agent.notes import Notes
    from labkit.agent.sample import copy_project, sample_check
    from labkit.agent.tools import CHECK_WARNING, coding_tools, confirmed, shell_check
    from labkit.experiments.markers import automatic
    from labkit.serving.client import ContextOverflow, connect

    simulated, on_engine = model.startswith("sim:"), not (model.startswith("sim:") or model == "live")
    if compact and model == "live" and not window:
        raise click.UsageError("--compact needs --window with a live model, whose window labkit cannot see.")
    if sample:
        copy_project(root)
    workspace, history = runs.earlier_run(resume, root) if resume else (runs.new_run(root), [])
    extra = {"responder": stand_in.stand_in} if simulated else {"cache_bytes": 2**31}
    server = connect(model, log=log, window=window, **extra)
    console.say(f"{server.label}; {stand_in.LABEL}" if simulated else server.label, dim=True)

    run_check = shell_check(check, workspace, timeout) if check else None
    if check and yes:
        console.say(CHECK_WARNING, fg="yellow")
    if simulated and not check and (root / "tariff.txt").exists():
        run_check = sample_check(root)
    notes = Notes(workspace.state)
    tools = coding_tools(workspace, run_check) + [notes.tool] * compact
    helper = Agent(
        server,
        console.narrated(tools if yes else confirmed(tools, console.confirm), announce=yes),
        # A compaction keeps the first user message as the task, so it must not be an example.
        history or briefing.briefing(workspace, with_examples=on_engine and not compact),
        [three_layers(workspace, window or server.server.window, notes)] if compact else [],
        max_steps,
        briefing.SMALL_MODEL_OPTIONS if on_engine else automatic(server.server.rules) if simulated else {},
        on_reply=lambda reply: console.show_usage(server, reply),
    )
    try:
        console.say(helper.run(task))
    except ContextOverflow as error:
        raise ContextOverflow(f"{error}\nThe window is full. --compact clears it as it fills.") from None
    finally:
        runs.save(workspace, helper.messages)
        name = workspace.state.name
        console.say(f"\nThis is run {name}. Follow it up with --resume {name}", dim=True)
        if workspace.backups.originals():
            console.say(f'Undo its changes with: labkit undo {name} --workspace "{root}"', dim=True)
