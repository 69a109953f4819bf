"""A model small enough to read, and what the tests look at."""

import re
import zlib

TOPICS = {"car": "automobile", "vehicle": "automobile", "dog": "hound", "puppy": "hound"}


class Embed:
    """A bag of words that knows a few synonyms. Another `salt` makes another model."""

    def __init__(self, salt=0):
        self.salt = salt
        self.seen = []

    def __call__(self, texts):
        self.seen += texts
        return [self.vector(text) for text in texts]

    def vector(self, text):
        parts = [0.0] * 256
        for word in re.findall(r"\w+", text.lower()):
            parts[zlib.crc32(f"{TOPICS.get(word, word)} {self.salt}".encode()) % 256] += 1
        return parts


async def places(agent, query, **options):
    found = await agent.search(query, **options)
    return [(match.log, match.index) if match.key is None else match.key for match in found]


async def vector_rows(rt):
    return [key for key, _ in await rt._link.backend.scan("") if "/vectors/" in key]
