"""`perdure chaos`, and its two halves for a rig that cuts the power.

The kit is imported only when it runs, so that the other commands start no slower for it.
"""

from __future__ import annotations

import importlib
import math
import random
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
import click
from click.core import ParameterSource

from perdure.cli.common import json_option, print_json, print_table, reporting_errors
from perdure.persist.errors import Error
from perdure.persist.local.disk import reporting
from perdure.persist.local.location import MEMORY, DiskKind, resolve

if TYPE_CHECKING:
    from perdure.chaos.campaign import Report
    from perdure.chaos.cluster import ClusterCampaign

_SECONDS_MAX = 24 * 3600
# The shares of a rig's cuts that may fall in the opening of the store, and in or after a fold.
_EARLY_SHARE, _FOLDING_SHARE = 0.2, 0.3
_FOLD_WITHIN_S = 0.3
_NOTHING_TO_LOSE = "nothing was acknowledged, so nothing could be found lost"


class _Seconds(click.FloatRange):
    name = "seconds"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        if math.isnan(seconds := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return float(seconds)


_SECONDS = _Seconds(0, _SECONDS_MAX, min_open=True)
_BACKENDS = click.Choice(["file", "sqlite"])
_FILE = click.Path(dir_okay=False, path_type=Path)

app_option = click.option(
    "--app", metavar="MODULE:NAME", help="Your perdure.chaos.App, in place of the built-in one."
)
timeout_option = click.option(
    "--timeout",
    type=_SECONDS,
    default=60,
    show_default=True,
    help="How long a store may take to open, and the behaviors to finish what waits.",
)


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND [ARGS]...]")
@click.option(
    "--kills", type=click.IntRange(1), default=100, show_default=True, help="How many kills."
)
@click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), help="Repeat the kills of an earlier run."
)
@click.option("--backend", type=_BACKENDS, default="file", show_default=True)
@click.option(
    "--nodes",
    type=click.IntRange(1, 16),
    help="Run so many nodes on a PostgreSQL of its own. Each fault then counts as a kill.",
)
@app_option
@click.option(
    "--lifetime",
    type=_SECONDS,
    default=0.1,
    show_default=True,
    help="A kill comes up to so long after the first acknowledgement.",
)
@timeout_option
@json_option
@reporting_errors
def chaos(
    kills: int,
    seed: int | None,
    backend: DiskKind,
    nodes: int | None,
    app: str | None,
    lifetime: float,
    timeout: float,
    as_json: bool,
) -> None:
    """Kill a workload again and again, and check its store after each kill.

    It works on stores of its own, in a temporary folder. Exits with 1 on a violation.
    """
    if (context := click.get_current_context()).invoked_subcommand:
        _refuse_options_before_a_command(context)
        return
    from perdure.chaos.campaign import Campaign
    from perdure.chaos.sqlite_traps import can_trap_writes

    seed = random.randrange(2**32) if seed is None else seed
    plan: dict[str, Any] = {
        "kills": kills,
        "seed": seed,
        "lifetime_s": lifetime,
        "timeout_s": timeout,
    }
    campaign: Campaign | ClusterCampaign
    if nodes is None:
        campaign = Campaign(spec=_load(app), backend=backend, **plan)
        if backend == "sqlite" and not can_trap_writes():
            _note("this Python hides SQLite's writes, so kills meant for them land at random")
        click.echo(f"Seed {seed}: {kills:,} kills on the {backend} backend", err=True)
    else:
        if context.get_parameter_source("backend") is ParameterSource.COMMANDLINE:
            raise click.UsageError("--nodes runs on PostgreSQL, so it takes no --backend")
        campaign = _cluster_campaign(app, nodes, plan)
        click.echo(f"Seed {seed}: {kills:,} faults among {nodes} nodes on PostgreSQL", err=True)
    # So that its children and its folders go with it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    with _progress(kills) as show:
        report = campaign.run(show)
    if as_json:
        print_json(report)
    else:
        print_table((point, f"{count:,}") for point, count in report.points.most_common())
        click.echo(f"{_counts(report)}, {report.lost:,} lost, {report.duplicated:,} duplicated")
    if report.violation:
        after = f" after kill {report.kills:,} ({report.last_point})" if report.kills else ""
        click.echo(f"Violation{after}: {report.violation}", err=True)
        click.echo(f"The store, its acknowledgements and the output are in {report.kept}", err=True)
        click.echo(f"To repeat these kills, add --seed {report.seed}", err=True)
        sys.exit(1)
    if not report.acknowledged:
        _note(_NOTHING_TO_LOSE)


def _cluster_campaign(app: str | None, nodes: int, plan: dict[str, Any]) -> ClusterCampaign:
    # First, since it says what to install if psycopg is missing.
    importlib.import_module("perdure.persist.postgres.opening")
    from perdure.chaos.app import BUILT_IN_FOR_NODES
    from perdure.chaos.cluster import ClusterCampaign

    return ClusterCampaign(spec=_load(app or BUILT_IN_FOR_NODES), nodes=nodes, **plan)


def _refuse_options_before_a_command(context: click.Context) -> None:
    for param in context.command.params:
        if context.get_parameter_source(param.name or "") is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{param.opts[0]} cannot come before a command")


def _load(app: str | None) -> str:
    from perdure.chaos.app import BUILT_IN, load_app
    from perdure.chaos.built_in import has_prolog

    if app is None and not has_prolog():
        _note("Prolog is not set up, so no clauses are written; `perdure kb install` sets it up")
    load_app(spec := BUILT_IN if app is None else app)
    return spec


def _locate(store: str, acks: Path) -> Path:
    if store == MEMORY:
        raise click.UsageError(f"{MEMORY} keeps nothing through a crash; STORE must be a file")
    if (path := resolve(store)) == acks.resolve():
        raise click.UsageError("STORE and ACKS must be two files")
    return path


def _require_a_pair(store: Path, acks: Path) -> None:
    """The workload changes both files, so neither may be somebody else's."""
    with reporting(f"read {store} and {acks}"):
        if store.exists() and not acks.exists():
            raise click.ClickException(
                f"{store} exists and {acks} does not; the workload needs a store of its own"
            )
        if not store.exists() and acks.exists() and acks.stat().st_size:
            raise click.ClickException(
                f"{acks} is not empty and {store} does not exist; a new store needs a new ACKS"
            )


def _note(text: str) -> None:
    click.echo(f"Note: {text}", err=True)


def _counts(report: Report) -> str:
    return f"{report.kills:,} kill{'s' * (report.kills != 1)}, {report.acknowledged:,} acknowledged"


@contextmanager
def _progress(kills: int) -> Iterator[Callable[[Report], None]]:
    """A bar on a terminal, and otherwise a line for each tenth."""
    from rich.console import Console
    from rich.progress import Progress

    def show(report: Report) -> None:
        bar.update(task, description=_counts(report), completed=report.kills, refresh=True)
        if not console.is_terminal and report.kills % math.ceil(kills / 10) == 0:
            click.echo(_counts(report), err=True)

    console = Console(stderr=True)
    # With a thread to refresh it, or with the streams redirected, forking would not be safe.
    with Progress(
        console=console,
        transient=True,
        disable=not console.is_terminal,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task("starting", total=kills)
        yield show


@chaos.command()
@click.argument("store")
@click.argument("acks", type=_FILE)
@click.option("--ready", type=_FILE, help="Create this file once the power may be cut.")
@click.option("--backend", type=_BACKENDS, help="STORE's kind, if its extension does not say.")
@app_option
@reporting_errors
def workload(
    store: str, acks: Path, ready: Path | None, backend: DiskKind | None, app: str | None
) -> None:
    """Write to STORE until stopped, and add each acknowledgement to the file ACKS."""
    from perdure.chaos.app import Subject
    from perdure.chaos.violations import Violation
    from perdure.chaos.working import work

    def say_ready() -> None:
        if ready:
            with reporting(f"create {ready}"):
                ready.touch()

    subject, chance = Subject(_load(app), _locate(store, acks), acks, backend), random.Random()
    _require_a_pair(subject.store, acks)
    if chance.random() < _EARLY_SHARE:
        with reporting(f"write to {acks}"):
            acks.touch()
        say_ready()
    fold_after_s = chance.uniform(0, _FOLD_WITHIN_S) if chance.random() < _FOLDING_SHARE else None
    life = partial(work, subject, chance, on_begun=say_ready, fold_after_s=fold_after_s)
    try:
        anyio.run(life, backend=subject.app.loop)
    except Error:
        raise
    except Exception as error:
        raise click.ClickException(str(Violation.from_error("the workload", error))) from error


@chaos.command()
@click.argument("store")
@click.argument("acks", type=_FILE)
@app_option
@timeout_option
@json_option
@reporting_errors
def check(store: str, acks: Path, app: str | None, timeout: float, as_json: bool) -> None:
    """Check STORE against ACKS, and change neither. Exits with 1 on a violation."""
    from perdure.chaos import checking
    from perdure.chaos.acks import read_acks
    from perdure.chaos.app import Subject

    subject = Subject(_load(app), _locate(store, acks), acks)
    with redirect_stdout(sys.stderr):
        violation = checking.check(subject, timeout)
    counts = {
        "acknowledged": len(read_acks(acks)),
        "lost": violation.lost if violation else 0,
        "duplicated": violation.duplicated if violation else 0,
    }
    if as_json:
        print_json(counts | {"violation": violation and str(violation)})
    else:
        click.echo(", ".join(f"{count:,} {what}" for what, count in counts.items()))
    if violation:
        click.echo(f"Violation: {violation}", err=True)
        sys.exit(1)
    if not counts["acknowledged"]:
        _note(_NOTHING_TO_LOSE)
