"""A document's vectors as a row of the store, beside the row that they were made from.

The change that replaces or deletes that row deletes them too. So whatever erases a text erases its
vectors, and backups and other nodes have them. Each names its text and its model all the same.
"""

import hashlib
from dataclasses import dataclass

VECTORS = "vectors/"


@dataclass
class KeptVectors:
    # The digest of a value, or the version of a page.
    source: str
    model: str
    # One for each passage, in base 64.
    vectors: list[str]


def vectors_key(prefix: str, key: str) -> str:
    """For a row under its owner's prefix."""
    return prefix + VECTORS + key[len(prefix) :]


def source_key(prefix: str, key: str) -> str:
    return prefix + key[len(prefix) + len(VECTORS) :]


def digest_of(text: bytes) -> str:
    return hashlib.blake2b(text, digest_size=12).hexdigest()
