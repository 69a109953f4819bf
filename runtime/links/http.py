"""The link that carries operations to a runtime in another process."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import httpx2
import orjson

from perdure.actors.core.checks import check_fields
from perdure.actors.core.operation import Operation
from perdure.links.wire import API, INTERNAL_API, MARKS_HEADER, error_from
from perdure.persist.errors import OutcomeUnknown, StoreUnavailable
from perdure.persist.values import records

R = TypeVar("R")

logger = logging.getLogger("perdure")

_NEVER_SENT = httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError


def _body_of(response: httpx2.Response) -> dict[str, Any]:
    """A proxy may answer in the runtime's place, and another program may have its port."""
    expected = {"error", "type"} if response.is_error else {"result"}
    with suppress(orjson.JSONDecodeError):
        if isinstance(body := orjson.loads(response.content), dict) and expected <= body.keys():
            return body
    raise httpx2.DecodingError(f"a reply with status {response.status_code} is not perdure's")


class HttpLink:
    def __init__(self, client: httpx2.AsyncClient) -> None:
        self._client = client
        # As the reply to the latest write said.
        self.durable = True

    async def call(self, op: Operation[R]) -> R:
        check_fields(op)
        try:
            response = await self._client.post(
                f"{INTERNAL_API if op.spec.internal else API}/{op.spec.name}",
                content=records.dump_arguments(op),
                headers={"Content-Type": "application/json", MARKS_HEADER: "1"},
            )
            body = _body_of(response)
        except httpx2.RequestError as error:
            if op.spec.writes and not isinstance(error, _NEVER_SENT):
                raise OutcomeUnknown(f"the runtime's answer was lost: {error!r}") from error
            raise StoreUnavailable(f"the runtime does not answer: {error!r}") from error
        if response.is_error:
            raise error_from(body)
        if body.get("durable") is False and self.durable:
            logger.warning("the runtime is not saving changes, so they are lost when it exits")
        self.durable = body.get("durable", self.durable)
        return cast(R, records.structure(body["result"], op.spec.result_type))


@asynccontextmanager
async def open_socket_link(path: Path) -> AsyncIterator[HttpLink]:
    # No TLS on a Unix socket, so there are no certificates worth loading.
    transport = httpx2.AsyncHTTPTransport(uds=str(path), verify=False)
    async with httpx2.AsyncClient(
        transport=transport, base_url="http://localhost", timeout=None, trust_env=False
    ) as client:
        yield HttpLink(client)
