"""Several nodes in one process, and a look at their database."""

import itertools
from contextlib import AsyncExitStack, asynccontextmanager

import psycopg

import perdure
from perdure.persist.postgres.address import parse_address
from perdure.persist.postgres.roster import SHARDS
from tests.support import until


def node_of(rt):
    return rt._link.node


async def balanced(*runtimes):
    def is_even():
        nodes = [node_of(rt) for rt in runtimes]
        if not all(node and node._held is None for node in nodes):
            return False
        sizes = [len(node.shards) for node in nodes]
        known = all(len(node._holders) + len(node.shards) == SHARDS for node in nodes)
        return known and sum(sizes) == SHARDS and max(sizes) - min(sizes) <= 1

    await until(is_even)


@asynccontextmanager
async def cluster(url, *behaviors, **settings):
    """One node for each mapping of behaviors, once each has its share."""
    async with AsyncExitStack() as stack:
        runtimes = [
            await stack.enter_async_context(perdure.open_runtime(url, behaviors=each, **settings))
            for each in behaviors
        ]
        await balanced(*runtimes)
        yield runtimes


def names_on(rt, count, stem="agent"):
    names = (f"{stem}-{number}" for number in itertools.count())
    return list(itertools.islice(filter(node_of(rt).owns, names), count))


def name_on(rt, stem="agent"):
    return names_on(rt, 1, stem)[0]


def connect(url):
    address = parse_address(url)
    options = f"-c search_path={address.schema}"
    return psycopg.connect(address.conninfo, autocommit=True, options=options)


def sql(url, query, *values):
    with connect(url) as connection:
        cursor = connection.execute(query, values or None)
        return cursor.fetchall() if cursor.description else None
