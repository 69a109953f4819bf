"""The MCP server on stdin and stdout."""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial

import trio

from perdure.links.link import OpenLink
from perdure.mcp.pipes import LineReader, LineWriter, private_stdout
from perdure.mcp.tools import Connection, ToolSet
from perdure.settings import Settings
from perdure.task_group import in_background


def serve_stdio(
    open_link: OpenLink,
    settings: Settings,
    tool_sets: Sequence[ToolSet],
    *,
    name: str = "perdure",
    prepare: Callable[[Connection], Awaitable[None]] | None = None,
) -> None:
    """Serve until the end of stdin, SIGINT or SIGTERM, and answer all that was sent by then.

    `name` goes in `serverInfo`, and `prepare` runs once, before the first request.
    """

    async def converse(reader: LineReader, writer: LineWriter) -> None:
        # Imported here, so that a signal which comes while the SDK loads is already caught.
        from perdure.mcp.relay import Relay
        from perdure.mcp.server import build_server
        from perdure.mcp.session import Session

        server = build_server(tool_sets, name)
        async with open_link(settings) as link:
            session = Session(
                link, settings, open_link, is_durable=lambda: link.durable, local=True
            )
            if prepare is not None:
                await prepare(session.connection)
            await Relay(reader, writer).run(server, session)

    async def main(stdout: int) -> None:
        reader = LineReader(0)
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with in_background(partial(_stop_on, signals, reader)):
                await converse(reader, LineWriter(stdout))

    with private_stdout() as stdout:
        trio.run(main, stdout)


async def _stop_on(signals: AsyncIterator[int], reader: LineReader) -> None:
    async for _ in signals:
        reader.stop()
