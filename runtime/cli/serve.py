"""`perdure agent serve`."""

import asyncio
from typing import Any

import click

from perdure.cli.common import left_out, reporting_errors, settings_from, store_options
from perdure.cli.mcp import tools_option
from perdure.opening.shared import shared_link, take_engine


@click.command()
@click.argument("name", required=False)
@click.option(
    "--behavior",
    metavar="FILE.py|MODULE:NAME",
    help="The Python code that takes the agents' turns.",
)
@click.option(
    "--prompt-only", is_flag=True, default=None, help="Have a model answer every message and task."
)
@left_out("--mold", "molds")
@click.option(
    "--host", help="The address to listen on; any but loopback needs a token.  [default: 127.0.0.1]"
)
@click.option("--port", type=int, help="0 picks a free one.  [default: 4040]")
@store_options
@click.option(
    "--persist/--no-persist", "runtime_persist", default=None, help="Whether to save state."
)
@click.option(
    "--overflow", metavar="evict|reject|drop", help="What a full queue does.  [default: evict]"
)
@click.option("--concurrency", type=int, help="How many turns run at once.  [default: 256]")
@click.option(
    "--strict",
    is_flag=True,
    default=None,
    help="Exit if the store is damaged, newer or not writable.",
)
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    help="Another name to answer to. Every request then needs a token.",
)
@click.option(
    "--trust-loopback",
    is_flag=True,
    default=None,
    help="Let local programs in with no token, in spite of --allow-host.",
)
@click.option(
    "--allow-origin", "allowed_origins", multiple=True, help="A web origin that may call."
)
@tools_option
@reporting_errors
def serve(name: str | None, **flags: Any) -> None:
    """Host the agent NAME over HTTP. With no NAME, host the one that was served last."""
    # Imported here, so that other commands do not wait for the server to load.
    from perdure.server.serve import serve as run_server

    asyncio.run(
        run_server(
            name, settings_from(flags), click.echo, start_engine=take_engine, open_link=shared_link
        )
    )
