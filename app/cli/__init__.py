"""The `recallscope` command. What a command needs is imported when it runs, so help comes at once."""

import io
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from app.cli import analyses, data, diagnosing, exam, repairing, runs, sharing, studies
from app.cli.options import WorkspaceOption
from app.cli.output import complain, say
from interp.base.errors import InputError, size
from interp.store import hub

cli = typer.Typer(
    help="Has a language model stored a fact, and what decides whether it can get it out again?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("recallscope"))
        raise typer.Exit


@cli.callback()
def _before(
    workspace: WorkspaceOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@cli.command()
def serve(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default the first free one from 8501.")
    ] = None,
    host: Annotated[
        str, typer.Option(help="Any address other than loopback needs --read-only.")
    ] = "127.0.0.1",
    read_only: Annotated[bool, typer.Option("--read-only", help="Make every browser a visitor.")] = False,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    device: Annotated[
        str | None,
        typer.Option(help="The sidebar's first device: cpu, cuda, cuda:N, mps or auto. By default a GPU."),
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Open the workbench."""
    from app.server import launch

    launch.serve(host, port, read_only=read_only, browser=not no_browser, device=device)


cli.add_typer(data.commands)
cli.add_typer(analyses.commands)
cli.add_typer(exam.commands)
cli.add_typer(diagnosing.commands)
cli.add_typer(repairing.commands)
cli.add_typer(sharing.commands)
cli.command()(runs.train)
cli.command()(studies.compare)
cli.add_typer(runs.jobs, name="jobs")


def main() -> None:
    # torch's threads spin while they wait. When other programs want the cores, the default makes a click
    # ten times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal that is not in UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        with hub.announcing(lambda name, count: say(f"Downloading {name}: {size(count)}.")):
            cli(prog_name="recallscope")
    except InputError as error:
        complain(str(error))
    except OSError as error:  # a full disk, or a workspace that cannot be written
        complain(f"{error.strerror or error}" + (f": {error.filename}" if error.filename else "") + ".")
