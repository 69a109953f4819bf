import uuid
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from a2a import types
from a2a.client import ClientConfig, create_client
from google.protobuf.json_format import MessageToDict, ParseDict

SHOP = ("--behavior", Path(__file__).with_name("shop.py"))
RPC = {"A2A-Version": "1.0"}


@asynccontextmanager
async def connected(url, binding="JSONRPC", token=None, *, streaming=False, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    options = {"verify": False, **options}
    async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=30, **options) as http:
        config = ClientConfig(
            streaming=streaming, httpx_client=http, supported_protocol_bindings=[binding]
        )
        yield await create_client(url, config)


def request(content, *, waits=True, **fields):
    part = {"text" if isinstance(content, str) else "data": content}
    message = {"message_id": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [part], **fields}
    asked = {"message": message, "configuration": {"return_immediately": not waits}}
    return ParseDict(asked, types.SendMessageRequest())


async def send(client, content, **fields):
    [reply] = [each async for each in client.send_message(request(content, **fields))]
    return reply.task


def state(task):
    return types.TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()


def value(parts):
    if any(part.HasField("data") for part in parts):
        return MessageToDict(parts[-1].data)
    return "".join(part.text for part in parts)


def answer(task):
    [artifact] = task.artifacts
    return value(artifact.parts)


class Reader:
    """Applies a stream's events as the protocol has a client do."""

    def __init__(self, events):
        self.events = events
        self.task = None
        self.notes = []

    async def until(self, condition=lambda task: False):
        async for event in self.events:
            if event.HasField("task"):
                assert self.task is None
                self.task = event.task
            elif event.HasField("status_update"):
                self.task.status.CopyFrom(status := event.status_update.status)
                self.notes += [value(status.message.parts)] * status.HasField("message")
            elif (update := event.artifact_update).append:
                self.task.artifacts[0].parts.extend(update.artifact.parts)
            else:
                del self.task.artifacts[:]
                self.task.artifacts.append(update.artifact)
            if condition(self.task):
                break
        return self.task


def has_text(task):
    return bool(task.artifacts)
