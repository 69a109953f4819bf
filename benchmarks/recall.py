"""How much of a question's evidence a search finds, beside SQLite's own BM25."""

import re
import sqlite3
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import trio

import perdure
from benchmarks.measure import Result, benchmark

# The conversations are short, so ten matches would be a tenth of one.
MATCHES = 5


@dataclass
class Conversation:
    messages: list[str] = field(default_factory=list)
    # Each with the indexes of its evidence.
    questions: dict[str, set[int]] = field(default_factory=dict)


def conversations() -> Iterator[Conversation]:
    for path in sorted((Path(__file__).parent / "conversations").glob("*.txt")):
        found, marks = Conversation(), {}
        for line in path.read_text().splitlines():
            if line.startswith("? "):
                question, _, evidence = line[2:].partition(" | ")
                found.questions[question] = {marks[mark] for mark in evidence.split()}
                continue
            if line.startswith("#"):
                mark, _, line = line[1:].partition(" ")
                marks[mark] = len(found.messages)
            found.messages.append(line)
        yield found


def any_word(query: str) -> str:
    return " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))


def bare_index(texts: list[str]) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE t USING fts5 (text, tokenize = 'porter unicode61')")
    db.executemany("INSERT INTO t (rowid, text) VALUES (?, ?)", enumerate(texts))
    return db


def bare_search(db: sqlite3.Connection, query: str, limit: int) -> list[int]:
    select = "SELECT rowid FROM t WHERE t MATCH ? ORDER BY rank LIMIT ?"
    return [index for (index,) in db.execute(select, (any_word(query), limit))]


def bare_recall() -> float:
    return statistics.mean(
        len(evidence.intersection(bare_search(db, question, MATCHES))) / len(evidence)
        for each in conversations()
        for db in [bare_index(each.messages)]
        for question, evidence in each.questions.items()
    )


async def our_recall(settings: dict[str, Any]) -> float:
    shares = []
    async with perdure.open_runtime("memory:", **settings) as rt:
        for number, each in enumerate(conversations()):
            agent = await rt.spawn(f"agent-{number}")
            for message in each.messages:
                await agent.append("chat", message)
            for question, evidence in each.questions.items():
                found = {match.index for match in await agent.search(question, limit=MATCHES)}
                shares.append(len(evidence & found) / len(evidence))
        if warnings := (await rt.status()).warnings:
            raise RuntimeError(warnings)
    return statistics.mean(shares)


@benchmark
def recall() -> Iterator[Result]:
    bare = bare_recall()
    for ranking, settings, target in (
        ("words", {"recall_model": "off"}, 1.12),
        ("words and meaning", {"rerank_model": "off"}, 1.2),
        ("words and meaning, reranked", {}, 1.2),
    ):
        ours = trio.run(our_recall, settings)
        detail = f"{ours:.3f} and {bare:.3f} of the evidence in {MATCHES} matches, model-labelled"
        yield Result(f"Recall by {ranking} / bare BM25", ours / bare, ">=", target, detail)
