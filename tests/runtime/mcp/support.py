"""Talking to MCP servers in real processes: in raw lines, and through the official client."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from tests.support import PERDURE


def request(id, method, /, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def notification(name, /, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params}


def initialize(id=0, **capabilities):
    client = {"name": "test", "version": "1"}
    return request(
        id, "initialize", protocolVersion="2025-11-25", capabilities=capabilities, clientInfo=client
    )


def tool_call(id, name, /, **arguments):
    return request(id, "tools/call", name=name, arguments=arguments)


def texts(answer):
    """The text blocks of a raw answer, or of the official client's result."""
    if isinstance(answer, dict):
        return [block["text"] for block in answer["result"]["content"]]
    return [block.text for block in answer.content]


def _line(message):
    if isinstance(message, bytes):
        return message
    return (message if isinstance(message, str) else json.dumps(message)).encode()


def pipe(arguments, *messages, code=0, env=None, cwd=None):
    """Pipes the messages to `perdure ARGUMENTS`, the last with no newline. Gives its lines."""
    done = subprocess.run(
        [*PERDURE, *map(str, arguments)],
        input=b"\n".join(map(_line, messages)),
        capture_output=True,
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=120,
    )
    assert done.returncode == code, done.stderr.decode()
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return [line.decode() for line in done.stdout.splitlines()]


def answers(arguments, *messages, **options):
    """Like `pipe`, after an `initialize` whose answer is left out. Gives parsed answers."""
    return [json.loads(line) for line in pipe(arguments, initialize(), *messages, **options)[1:]]


class Piped:
    """A server whose stdin stays open. As a context manager, it is killed on exit."""

    def __init__(self, *arguments, command=PERDURE, env=None, cwd=None):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | (env or {}),
            cwd=cwd,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process, self._log:
            self.process.kill()

    def log(self):
        return os.pread(self._log.fileno(), 2**20, 0).decode()

    def send(self, *messages):
        self.process.stdin.write(b"".join(_line(message) + b"\n" for message in messages))
        self.process.stdin.flush()

    def receive(self):
        line = self.process.stdout.readline()
        assert line, self.log()
        return json.loads(line)

    def ask(self, message):
        self.send(message)
        return self.receive()

    def call(self, name, /, **arguments):
        """The text blocks of a call that succeeds."""
        answer = self.ask(tool_call(1, name, **arguments))
        assert answer["result"]["isError"] is False, answer
        return texts(answer)

    def rest(self):
        """The answers that are left, once it has exited cleanly."""
        left = [json.loads(line) for line in self.process.stdout]
        assert self.process.wait(60) == 0, self.log()
        assert "Traceback" not in self.log(), self.log()
        return left

    def close(self):
        self.process.stdin.close()
        return self.rest()


@asynccontextmanager
async def over_stdio(*arguments, env=None, cwd=None, **options):
    """The official client on `perdure ARGUMENTS`. The options are those of `mcp.Client`."""
    command = StdioServerParameters(
        command=PERDURE[0],
        args=[*PERDURE[1:], *map(str, arguments)],
        env=os.environ | (env or {}),
        cwd=cwd,
    )
    async with Client(stdio_client(command, errlog=sys.__stderr__), **options) as client:
        yield client


@asynccontextmanager
async def over_http(server, token=None, **options):
    """The official client on the `/mcp` of a `tests.support.Server`."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=60) as http,
        Client(streamable_http_client(f"{server.url}/mcp", http_client=http), **options) as client,
    ):
        yield client
