"""`perdure mcp`."""

from typing import Any

import click

from perdure.cli.common import reporting_errors, settings_from, store_options
from perdure.opening.shared import shared_link

tools_option = click.option(
    "--tools",
    "mcp_tools",
    multiple=True,
    metavar="agents,pages,zpm,swipl",
    help="The sets of MCP tools to offer.  [default: all]",
)


@click.command()
@tools_option
@click.option(
    "--agent", "mcp_agent", metavar="NAME", help="Who calls the pages tools.  [default: mcp]"
)
@click.option("--project", "mcp_project", metavar="NAME", help="Their project.  [default: default]")
@store_options
@click.option(
    "--persist/--no-persist", "runtime_persist", default=None, help="Whether to save state."
)
@click.option(
    "--strict",
    is_flag=True,
    default=None,
    help="Exit if the store is damaged, newer or not writable.",
)
@reporting_errors
def mcp(**flags: Any) -> None:
    """Serve MCP on stdin and stdout. Any number of these can share a store."""
    # Imported here, so that other commands do not wait for the server to load.
    from perdure.mcp.stdio import serve_stdio
    from perdure.server.tool_sets import load_tool_sets, server_name

    settings = settings_from(flags)
    names = settings.mcp_tools
    serve_stdio(shared_link, settings, load_tool_sets(names), name=server_name(names))
