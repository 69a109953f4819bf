"""A FastAPI app in which each user's cart is an agent.

    uvicorn --app-dir examples fastapi_app:app
    curl -X POST 'localhost:8000/carts/ada?item=tea' -H 'Idempotency-Key: 1'

One process holds a store. With several uvicorn workers, use `perdure.connect` in `lifespan`.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import FastAPI, Header, Request

import perdure


async def add_item(turn: perdure.Turn) -> list[str]:
    items = [*await turn.recall("items", []), turn.body]
    turn.remember("items", items)
    return items


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, perdure.Runtime]]:
    async with perdure.open_runtime("carts.json", behaviors={"cart": add_item}) as rt:
        yield {"rt": rt}


app = FastAPI(lifespan=lifespan)


@app.post("/carts/{user}")
async def add(
    request: Request, user: str, item: str, idempotency_key: Annotated[str | None, Header()] = None
) -> list[str]:
    rt: perdure.Runtime = request.state.rt
    await rt.spawn(user, kind="cart")
    items: list[str] = await rt.ask(user, item, idempotency_key=idempotency_key)
    return items
