"""The file backend's journal: one line of JSON, a frame, for each batch.

    {"checksum":"…",→"length":…,"batch":7,"previous":"…","delete":["a"],"put":{→"b":1,→"c":2}}

`length` counts the bytes after its own comma, with the newline. The checksum is the CRC-32 of
everything after its own tab, and `previous` is the checksum of the batch before.

Each → is a tab. Keys and compact JSON hold none, so rows are split without parsing them, and no
value can pass for the start of a frame.

A frame is synced before the next is begun, so only the last can be torn. A bad frame with the
start of another after it is therefore damage.
"""

import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import orjson

from perdure.persist.backend import Writes
from perdure.persist.errors import damage_at
from perdure.persist.local.disk import Disk, beside, write_all
from perdure.persist.local.location import first_batch

_HEAD = re.compile(
    rb'\{"checksum":"(?P<checksum>[0-9a-f]{8})",\t(?P<checked>"length":(?P<length>\d{1,12}),)'
    rb'"batch":(?P<batch>\d{1,20}),"previous":"(?P<previous>[0-9a-f]{8})","delete":'
)


class Tip(NamedTuple):
    """The end of a history: the number and checksum of its last batch."""

    batch: int
    checksum: int

    @classmethod
    def seed(cls, batch: int = 0) -> "Tip":
        """The start of a new history, which no journal of another one continues."""
        return cls(batch, secrets.randbits(32))


class Frame(NamedTuple):
    previous: Tip
    tip: Tip
    start: int
    body: int
    end: int


def encode(writes: Writes, previous: Tip) -> tuple[bytes, Tip]:
    """The frame that follows `previous`, and the tip that it makes."""
    deleted = [key for key, value in writes.items() if value is None]
    put = [b'\t"%b":%b' % (k.encode(), value) for k, value in writes.items() if value is not None]
    batch = previous.batch + 1
    rest = b'"batch":%d,"previous":"%08x","delete":%b,"put":{%b}}\n' % (
        batch,
        previous.checksum,
        orjson.dumps(deleted),
        b",".join(put),
    )
    if rest.count(b"\t") != len(put) or rest.index(b"\n") != len(rest) - 1:
        raise ValueError("a row is not compact JSON")
    length = b'"length":%d,' % len(rest)
    checksum = crc32(rest, crc32(length))
    return b'{"checksum":"%08x",\t%b%b' % (checksum, length, rest), Tip(batch, checksum)


def _frame_at(data: bytes, start: int) -> Frame | None:
    head = _HEAD.match(data, start)
    if head is None:
        return None
    end = head.end("checked") + int(head["length"])
    checksum = int(head["checksum"], 16)
    if end > len(data) or crc32(memoryview(data)[head.start("checked") : end]) != checksum:
        return None
    batch = int(head["batch"])
    previous = Tip(batch - 1, int(head["previous"], 16))
    return Frame(previous, Tip(batch, checksum), start, head.end(), end)


def find_frames(data: bytes) -> Iterator[Frame]:
    """Every frame that passes its checksum, whatever lies between them."""
    return filter(None, (_frame_at(data, head.start()) for head in _HEAD.finditer(data)))


def _is_followed(data: bytes, start: int) -> bool:
    """Whether more was written after the bad frame at `start`, so that it cannot be a torn one."""
    if _HEAD.search(data, start + 1) or data.find(b'}}\n{"checksum"', start) >= 0:
        return True
    # Damage may have wiped the later heads. This one still says where its own frame ended.
    head = _HEAD.match(data, start)
    return head is not None and head.end("checked") + int(head["length"]) < len(data)


@dataclass
class Journal:
    """A journal as it was read: an unbroken run of frames, and then perhaps a torn one."""

    path: Path
    data: bytes
    frames: list[Frame]

    @classmethod
    def parse(cls, path: Path, data: bytes) -> "Journal":
        frames: list[Frame] = []
        offset = 0
        while frame := _frame_at(data, offset):
            if frames:
                follows = frame.previous == frames[-1].tip
            else:
                follows = frame.tip.batch == first_batch(path)
            if not follows:
                raise damage_at(path, offset, f"batch {frame.tip.batch} is out of sequence")
            frames.append(frame)
            offset = frame.end
        if _is_followed(data, offset):
            raise damage_at(path, offset, "a batch fails its checksum, and others follow it")
        return cls(path, data, frames)

    @property
    def length(self) -> int:
        """Where the whole frames end."""
        return self.frames[-1].end if self.frames else 0

    @property
    def torn(self) -> bool:
        return self.length < len(self.data)

    def writes(self) -> Iterator[tuple[str, bytes | None]]:
        for frame in self.frames:
            body = self.data[frame.body : frame.end - len(b"}}\n")]
            deleted, *put = body.split(b'\t"')
            try:
                for key in orjson.loads(deleted.removesuffix(b',"put":{')):
                    yield str(key), None
                for row in put:
                    name, _, value = row.partition(b'":')
                    yield name.decode(), value.removesuffix(b",")
            except (TypeError, ValueError):
                raise damage_at(self.path, frame.start, "a batch is not laid out as one") from None


class JournalWriter:
    """The journal being written. Its file is created by the first batch."""

    def __init__(self, disk: Disk, store: Path, tip: Tip) -> None:
        self._disk = disk
        self._store = store
        self._descriptor: int | None = None
        self.path = beside(store, f".{tip.batch + 1}.wal")
        self.tip = tip
        self.length = 0

    def append(self, writes: Writes) -> None:
        """Write and sync a batch. `tip` and `length` move only if all of that succeeds."""
        frame, tip = encode(writes, self.tip)
        if self._descriptor is None:
            self._descriptor = self._disk.create(self.path, self._store)
        write_all(self._disk, self._descriptor, frame, self.length)
        self._disk.sync(self._descriptor)
        if not self.length:
            self._disk.sync_folder(self.path.parent)
        self.tip = tip
        self.length += len(frame)

    def cut_back(self) -> None:
        """Remove whatever a failed `append` left. This needs no free space."""
        self.close()
        if self.length:
            self._descriptor = self._disk.open(self.path)
            self._disk.truncate(self._descriptor, self.length)
            self._disk.sync(self._descriptor)
        else:
            self._disk.remove(self.path)
            self._disk.sync_folder(self.path.parent)

    def close(self) -> None:
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            self._disk.close(descriptor)
