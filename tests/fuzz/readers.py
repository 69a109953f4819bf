"""Fuzzes one reader: `python -m tests.fuzz.readers TARGET [libFuzzer's flags] [INPUT]`."""

import random
import re
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["perdure"]):
    from tests.fuzz.targets import TARGETS

# Flipped bytes seldom leave JSON whole, so half of the mutations swap a token for one of these.
EDGES = [
    *(b"null", b"true", b'""', b"[]", b"{}", b"[[]]", b'{"":{}}', b"0", b"-1", b"0.5", b"NaN"),
    *(b"1e999", b"9" * 19, b"9" * 20, b"9" * 400, b"9" * 5000, b"[" * 300 + b"]" * 300),
    *(rb'"\ud800"', rb'"\u0000"', rb'"a/%\"\n"', b'"%b"' % (b"x" * 2000), b'["$perdure.int"]'),
    *(b'"0001-01-01T00:00:00+23:59"', b'"9999-12-31T23:59:59-23:59"'),
]
TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"|[-\w.]+|\[[^][]*+\]|\{[^{}]*+\}')
SCALAR = re.compile(rb'"(?:[^"\\]|\\.)*+"|[-\w.]+')


def mutate(data: bytes, size_max: int, seed: int) -> bytes:
    chance = random.Random(seed)
    tokens = list(chance.choice([TOKEN, SCALAR]).finditer(data))
    if not tokens or chance.random() < 0.5:
        return atheris.Mutate(data, size_max)
    old, new = chance.choice(tokens), chance.choice([*EDGES, chance.choice(tokens)[0]])
    return (data[: old.start()] + new + data[old.end() :])[:size_max]


def main(name: str, *flags: str) -> None:
    target, seeds = TARGETS[name]
    corpus = Path("build/fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = ["-timeout=10", "-max_len=65536", "-print_final_stats=1"]
    arguments = [name, f"-artifact_prefix={corpus}-", *limits, *flags]
    if all(flag.startswith("-") for flag in flags):
        arguments.append(str(corpus))
    atheris.Setup(arguments, target, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
