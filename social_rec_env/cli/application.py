"""The Typer application: the subcommands and the global options."""

from typing import Annotated

import typer

from social_rec_env import __version__
from social_rec_env.cli.bench import check_agent, forget_runs, run_benchmark, write_report
from social_rec_env.cli.fit import fit_world
from social_rec_env.cli.listing import list_registered
from social_rec_env.cli.ope import evaluate_policies, write_log

app = typer.Typer(
    description="Benchmark recommendation agents under social influence.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("bench")(run_benchmark)
app.command("report")(write_report)
app.command("forget")(forget_runs)
app.command("fit")(fit_world)
app.command("log")(write_log)
app.command("ope")(evaluate_policies)
app.command("check")(check_agent)
app.command("list")(list_registered)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"social-rec {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, description="Show the version.")
    ] = False,
) -> None:
    pass
