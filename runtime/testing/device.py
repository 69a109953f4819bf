"""A disk that fails, and that forgets in a power cut whatever was not synced.

It works on real files, which play the page cache, and keeps a record of what has reached the
device. `reboot` then rewrites the files from that record. It does not see SQLite's own calls.

    disk = Device()
    disk.fail("sync")                # the next sync fails with EIO, and its pages are dropped
    disk.full = True                 # no file can grow
    disk.cut_power_after(7)          # the eighth call from now fails, and so do all later ones
    disk.reboot(random.Random(1))    # each unsynced change is kept, torn or lost
    with disk.holding_sync() as held:
        await held.wait_reached()    # a sync has begun, and returns once this block ends
"""

import errno
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import trio

from perdure.persist.local.disk import Disk

# Small, so that a short batch spans several.
SECTOR_BYTES = 32
# Mostly high, since a write that looks whole is the hardest to tell from one that is.
_SURVIVAL_CHANCES = (0.2, 0.5, 0.9, 0.9, 0.9)


@dataclass(eq=False)
class File:
    synced: bytes = b""
    # (offset, data) for a write, and (size, None) for a truncation.
    unsynced: list[tuple[int, bytes | None]] = field(default_factory=list)

    def settle(self, survives: Callable[[], bool]) -> None:
        content = bytearray(self.synced)
        for offset, data in self.unsynced:
            if data is None:
                if survives():
                    content = content[:offset].ljust(offset, b"\0")
                continue
            if survives():  # The new size can arrive without the data.
                content = content.ljust(offset + len(data), b"\0")
            for start in range(0, len(data), SECTOR_BYTES):
                if survives():
                    sector = data[start : start + SECTOR_BYTES]
                    content.extend(bytes(max(0, offset + start - len(content))))
                    content[offset + start : offset + start + len(sector)] = sector
        self.synced, self.unsynced = bytes(content), []


class Folder:
    pass


# What each name leads to, with None for a name that is not in use.
Entries = dict[Path, File | Folder | None]


@dataclass(eq=False)
class Fault:
    call: str | None
    code: int
    after: int


class HeldSync:
    def __init__(self) -> None:
        self.reached = threading.Event()
        self.released = threading.Event()

    async def wait_reached(self) -> None:
        if not await trio.to_thread.run_sync(self.reached.wait, 30):
            raise TimeoutError("no sync began")


class Device(Disk):
    def __init__(self, *, write_bytes_max: int | None = None) -> None:
        # The name of each call that could change the disk, in order.
        self.calls: list[str] = []
        self.full = False
        self.powered = True
        # Called as the power goes off, which can be on any thread.
        self.on_cut: Callable[[], object] = lambda: None
        self.write_bytes_max = write_bytes_max
        self._cut_at: int | None = None
        self._faults: list[Fault] = []
        self._held: HeldSync | None = None
        self._open: dict[int, File] = {}
        self._visible: Entries = {}
        self._durable: Entries = {}
        # Changes to the entries of folders.
        self._unsynced: list[tuple[Path, Entries]] = []
        # A fold and a commit call from different threads.
        self._lock = threading.Lock()

    def fail(self, call: str | None = None, *, code: int = errno.EIO, after: int = 0) -> None:
        """Fail one call of that name, or of any name, once `after` of them have passed."""
        self._faults.append(Fault(call, code, after))

    def heal(self) -> None:
        """Call off all that is still to come. Power that is off stays off."""
        with self._lock:
            self._faults, self.full = [], False
            if self.powered:
                self._cut_at = None

    def cut_power_after(self, calls: int) -> None:
        self._cut_at = len(self.calls) + calls

    def cut_power(self) -> None:
        with self._lock:
            self._lose_power()

    def _lose_power(self) -> None:
        self._cut_at = 0
        if self.powered:
            self.powered = False
            self.on_cut()

    @contextmanager
    def holding_sync(self) -> Iterator[HeldSync]:
        """Hold the next sync of a file open. Later ones pass."""
        held = self._held = HeldSync()
        try:
            yield held
        finally:
            self._held = None
            held.released.set()

    def resume(self) -> None:
        """Take calls again with the page cache as it is, as after the death of a process."""
        self.powered, self._cut_at = True, None

    def reboot(self, rng: Random | None = None) -> None:
        """Come back from a power cut. Without `rng`, all that was not synced is lost."""
        chance = rng.choice(_SURVIVAL_CHANCES) if rng else 0

        def survives() -> bool:
            return rng is not None and rng.random() < chance

        for _, entries in self._unsynced:
            if survives():
                self._durable.update(entries)
        for path, node in self._visible.items():
            if isinstance(node, Folder):
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
        for path, node in sorted(self._durable.items()):
            if node is None or not path.parent.exists():
                continue
            if isinstance(node, Folder):
                path.mkdir()
            else:
                node.settle(survives)
                path.write_bytes(node.synced)
        # Whatever is there now is durable, and is picked up again on first use.
        self._visible, self._durable, self._unsynced = {}, {}, []
        self.resume()

    def _enter(self, call: str) -> None:
        if self._cut_at is not None and len(self.calls) >= self._cut_at:
            self._lose_power()
            raise OSError(errno.EIO, "the power is off")
        self.calls.append(call)
        for fault in self._faults:
            if fault.call in (None, call):
                fault.after -= 1
                if fault.after < 0:
                    self._faults = [other for other in self._faults if other is not fault]
                    raise OSError(fault.code, os.strerror(fault.code))

    @contextmanager
    def _call(self, name: str) -> Iterator[None]:
        with self._lock:
            self._enter(name)
            yield

    def _node(self, path: Path) -> File | Folder | None:
        if path not in self._visible:
            found = File(path.read_bytes()) if path.exists() else None
            self._visible[path] = self._durable[path] = found
        return self._visible[path]

    def _link(self, folder: Path, entries: Entries) -> None:
        self._visible.update(entries)
        self._unsynced.append((folder, entries))

    def create(self, path: Path, like: Path | None, *, private: bool = False) -> int:
        with self._call("create"):
            self._node(path)
            descriptor = super().create(path, like, private=private)
            self._open[descriptor] = File()
            self._link(path.parent, {path: self._open[descriptor]})
            return descriptor

    def open(self, path: Path) -> int:
        with self._call("open"):
            file = self._node(path)
            if not isinstance(file, File):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
            descriptor = super().open(path)
            self._open[descriptor] = file
            return descriptor

    def write(self, descriptor: int, data: memoryview, offset: int) -> int:
        with self._call("write"):
            data = data[: self.write_bytes_max]
            if self.full and offset + len(data) > os.fstat(descriptor).st_size:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self._open[descriptor].unsynced.append((offset, bytes(data)))
            return super().write(descriptor, data, offset)

    def truncate(self, descriptor: int, size: int) -> None:
        with self._call("truncate"):
            self._open[descriptor].unsynced.append((size, None))
            super().truncate(descriptor, size)

    def sync(self, descriptor: int) -> None:
        held, self._held = self._held, None
        if held:
            held.reached.set()
            held.released.wait()
        file = self._open[descriptor]
        try:
            with self._call("sync"):
                file.settle(lambda: True)
        except OSError:
            if self.powered:
                # As Linux does: the pages stay readable, but no later sync writes them.
                file.unsynced.clear()
            raise

    def rename(self, source: Path, target: Path) -> None:
        with self._call("rename"):
            node = self._node(source)
            self._node(target)
            super().rename(source, target)
            self._link(source.parent, {source: None, target: node})

    def remove(self, path: Path) -> None:
        with self._call("remove"):
            if self._node(path):
                super().remove(path)
                self._link(path.parent, {path: None})

    def make_folder(self, folder: Path) -> None:
        with self._call("make_folder"):
            super().make_folder(folder)
            self._link(folder.parent, {folder: Folder()})

    def sync_folder(self, folder: Path) -> None:
        with self._call("sync_folder"):
            for changed, entries in self._unsynced:
                if changed == folder:
                    self._durable.update(entries)
            self._unsynced = [change for change in self._unsynced if change[0] != folder]
