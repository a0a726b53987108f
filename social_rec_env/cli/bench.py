"""`social-rec bench`, `report`, `forget` and `check`."""

import dataclasses
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from social_rec_env import bench
from social_rec_env.bench.config.parameters import expand_grid, parse_assignments
from social_rec_env.bench.execution.metrics import BUILT_IN_METRICS
from social_rec_env.bench.report.diagnostics import list_warnings
from social_rec_env.bench.report.tables import build_tables
from social_rec_env.cli.printing import print_table

_AGENT_HELP = (
    "A registered name, module:Class or file.py:Class, with optional :key=value,... parameters. "
    "Several values for a key define a sweep."
)
SettingsOption = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        description="An env keyword argument. KEY=A,B defines a sweep.",
    ),
]
RankByOption = Annotated[
    str | None,
    Option(description="The ranking score: regret or reward.  [default: set by the env]"),
]


def run_benchmark(
    config: Annotated[
        Path | None, Argument(description="A TOML sweep file. Flags override its values.")
    ] = None,
    env: Annotated[
        list[str] | None, Option(description="An env id.  [default: SocialRec-v0]")
    ] = None,
    world: Annotated[Path | None, Option(description="A saved world file (.npz).")] = None,
    agent: Annotated[
        list[str] | None,
        Option(description=f"{_AGENT_HELP}  [default: the paper's five, if they support the envs]"),
    ] = None,
    settings: SettingsOption = None,
    reveal: Annotated[
        str | None,
        Option(description="The briefing level: none, graph or model.  [default: model]"),
    ] = None,
    steps: Annotated[
        int | None, Option(description="The episode length.  [default: set by the env id]")
    ] = None,
    seeds: Annotated[
        str | None,
        Option(description="A seed count (from seed 1), or a range such as 100:120.  [default: 5]"),
    ] = None,
    rank_by: RankByOption = None,
    tune: Annotated[
        int | None,
        Option(description="The number of tuning trials per agent, run on separate seeds."),
    ] = None,
    tune_seeds: Annotated[
        str | None, Option(description="The count or range of tuning seeds.  [default: 5]")
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(description=f"A metric: {', '.join(BUILT_IN_METRICS)}, or file.py:function."),
    ] = None,
    env_wrapper: Annotated[
        list[str] | None, Option(description="An env wrapper, applied for all agents.")
    ] = None,
    record_every: Annotated[
        int | None,
        Option(
            description="Steps per recorded row.  [default: 1, or 500 rows per run if the "
            "env id has over 1,000 steps]"
        ),
    ] = None,
    timeout: Annotated[float | None, Option(description="The timeout per run, in seconds.")] = None,
    jobs: Annotated[
        int | None, Option(description="The number of worker processes.  [default: one per core]")
    ] = None,
    scheduler: Annotated[str | None, Option(description="A Dask scheduler's address.")] = None,
    resume: Annotated[
        bool, Option("--resume", description="Also reuse stored runs of unchanged user code.")
    ] = False,
    rerun: Annotated[
        list[str] | None, Option(description="An agent to execute even if its runs are stored.")
    ] = None,
    out: Annotated[
        Path | None, Option(description="The output directory.  [default: results]")
    ] = None,
) -> None:
    """Benchmark agents and print their ranking.

    Writes results.csv and regret.png to the output directory.
    """
    arguments: dict[str, Any] = {"out": "results", "progress": True}
    arguments |= bench.read_sweep(config) if config else {}
    flags: dict[str, Any] = {"envs": env, "world": world, "agents": agent}
    flags |= {"reveal": reveal, "steps": steps, "rank_by": rank_by}
    flags |= {"seeds": seeds, "jobs": jobs, "scheduler": scheduler, "rerun": rerun, "out": out}
    flags |= {"tune": tune, "tune_seeds": tune_seeds, "metrics": metric, "timeout": timeout}
    flags |= {"env_wrappers": env_wrapper, "record_every": record_every, "resume": resume or None}
    arguments |= {name: value for name, value in flags.items() if value is not None}
    _override_env_settings(arguments, settings or [], steps)
    failure_message = None
    try:
        results = bench.benchmark(**arguments)
    except bench.RunsFailed as error:
        results, failure_message = error.results, str(error)
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
    _print_results(results, None)
    if results.all_groups:
        print(f"\nWrote results.csv and regret.png to {arguments['out']}")
    if failure_message:
        sys.exit(failure_message)


def write_report(
    directory: Annotated[Path, Argument(description="A result directory.")],
    baseline: Annotated[
        str | None,
        Option(description="The baseline of the paired differences.  [default: the best agent]"),
    ] = None,
    agent: Annotated[list[str] | None, Option(description="Report only these agents.")] = None,
    env: Annotated[list[str] | None, Option(description="Report only these envs.")] = None,
    rank_by: RankByOption = None,
    width: Annotated[
        str | None, Option(description="The figure width for print: column, page, or inches.")
    ] = None,
    log: Annotated[bool | None, Option(description="Use a logarithmic value axis.")] = None,
) -> None:
    """Write a report of a result directory.

    It has an HTML page, PNG and PDF figures, and Markdown and LaTeX tables.
    """
    results = bench.load_results(directory, rank_by=rank_by).select(agent or None, env or None)
    inches = float(width) if width and width.replace(".", "", 1).isdecimal() else None
    paths = results.report(directory, baseline, width=inches or width, log=log)
    _print_results(results, baseline)
    print(f"\nWrote {', '.join(path.name for path in paths)} to {directory}")


def forget_runs(
    directory: Annotated[Path, Argument(description="A result directory.")],
    agent: Annotated[list[str] | None, Option(description="Match this agent.")] = None,
    env: Annotated[list[str] | None, Option(description="Match this env.")] = None,
    seeds: Annotated[str | None, Option(description="Match these seeds, such as 5:2000.")] = None,
    steps: Annotated[int | None, Option(description="Match this episode length.")] = None,
    unfinished: Annotated[
        bool, Option("--unfinished", description="Match failed and unfinished runs.")
    ] = False,
) -> None:
    """Remove matching runs from the results, without deleting files.

    A run must match every option that is given.
    """
    run_count = bench.forget(
        directory,
        agents=agent or (),
        envs=env or (),
        seeds=seeds,
        steps=steps,
        unfinished=unfinished,
    )
    print(f"Removed {run_count} runs from the results, and updated results.csv in {directory}")


def check_agent(
    agent: Annotated[str, Argument(description=_AGENT_HELP)],
    env: Annotated[str, Option(description="An env id.")] = "SocialRecSmall-v0",
    settings: SettingsOption = None,
) -> None:
    """Check that an agent conforms to the agent interface."""
    for keywords in expand_grid(*parse_assignments(settings or [])):
        bench.check_agent(agent, env, **keywords)
    print("No problems found.")


def _override_env_settings(
    arguments: dict[str, Any], assignments: list[str], steps: int | None
) -> None:
    """Apply `--set` and `--steps` in place, with precedence over the sweep file's values."""
    fixed, swept = parse_assignments(assignments)

    def drop_overridden_keys[T](settings: Mapping[str, T]) -> dict[str, T]:
        return {key: value for key, value in settings.items() if key not in fixed | swept}

    for name, overrides in (("settings", fixed), ("sweep", swept)):
        arguments[name] = drop_overridden_keys(arguments.get(name, {})) | overrides
    for index, scenario in enumerate(arguments.get("envs", [])):
        if isinstance(scenario, bench.Scenario):
            arguments["envs"][index] = dataclasses.replace(
                scenario,
                settings=drop_overridden_keys(scenario.settings),
                steps=steps or scenario.steps,
            )


def _print_results(results: bench.Results, baseline: str | None) -> None:
    for table in build_tables(results, baseline):
        print_table(table.title, table.header, table.rows, is_numeric=True)
        print(table.note)
    for warning in list_warnings(results):
        print(warning)
