"""A disk that fails, and that forgets in a power cut whatever was not synced.

It works on real files, which play the page cache, and keeps a record of what has reached the
device. `reboot` then rewrites the files from that record. It does not see SQLite's own calls.

    disk = SimulatedDisk()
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
from contextlib import contextmanager
from dataclasses import dataclass, field

import trio

from perdure.persist.disk import Disk

# Small, so that a short batch spans several.
SECTOR_BYTES = 32
FOLDER = object()


@dataclass(eq=False)
class File:
    synced: bytes = b""
    # (offset, data) for a write, and (size, None) for a truncation.
    unsynced: list = field(default_factory=list)

    def settle(self, survives):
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
                    content = content.ljust(offset + start, b"\0")
                    content[offset + start : offset + start + len(sector)] = sector
        self.synced, self.unsynced = bytes(content), []


class HeldSync:
    def __init__(self):
        self.reached = threading.Event()
        self.released = threading.Event()

    async def wait_reached(self):
        assert await trio.to_thread.run_sync(self.reached.wait, 30), "no sync began"


class SimulatedDisk(Disk):
    def __init__(self, *, write_bytes_max=None):
        # The name of each call that could change the disk, in order.
        self.calls = []
        self.full = False
        self.powered = True
        self.write_bytes_max = write_bytes_max
        self._cut_at = None
        self._faults = []
        self._held = None
        self._open = {}
        self._visible = {}
        self._durable = {}
        # Changes to directory entries, as (folder, {path: file, FOLDER or None}).
        self._unsynced = []

    def fail(self, call=None, *, code=errno.EIO, after=0):
        """Fail one call of that name, or of any name, once `after` of them have passed."""
        self._faults.append([call, code, after])

    def heal(self):
        self._faults.clear()
        self.full = False

    def cut_power_after(self, calls):
        self._cut_at = len(self.calls) + calls

    @contextmanager
    def holding_sync(self):
        """Hold the next sync of a file open. Later ones pass."""
        held = self._held = HeldSync()
        try:
            yield held
        finally:
            self._held = None
            held.released.set()

    def reboot(self, rng=None):
        """Come back from a power cut. Without `rng`, all that was not synced is lost."""
        chance = rng.choice([0.2, 0.5, 0.9]) if rng else 0

        def survives():
            return bool(rng) and rng.random() < chance

        for _, entries in self._unsynced:
            if survives():
                self._durable.update(entries)
        for path, node in self._visible.items():
            if node is FOLDER:
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
        for path, node in sorted(self._durable.items()):
            if node is None or not path.parent.exists():
                self._durable[path] = None
            elif node is FOLDER:
                path.mkdir()
            else:
                node.settle(survives)
                path.write_bytes(node.synced)
        # Whatever is there now is durable, and is picked up again on first use.
        self._visible, self._durable, self._unsynced = {}, {}, []
        self.powered, self._cut_at = True, None

    def _enter(self, call):
        if self._cut_at is not None and len(self.calls) >= self._cut_at:
            self.powered = False
            raise OSError(errno.EIO, "the power is off")
        self.calls.append(call)
        for fault in self._faults:
            if fault[0] in (None, call):
                fault[2] -= 1
                if fault[2] < 0:
                    self._faults.remove(fault)
                    raise OSError(fault[1], os.strerror(fault[1]))

    def _node(self, path):
        if path not in self._visible:
            found = File(path.read_bytes()) if path.exists() else None
            self._visible[path] = self._durable[path] = found
        return self._visible[path]

    def _link(self, folder, entries):
        self._visible.update(entries)
        self._unsynced.append((folder, entries))

    def create(self, path, like):
        self._enter("create")
        self._node(path)
        descriptor = super().create(path, like)
        self._open[descriptor] = File()
        self._link(path.parent, {path: self._open[descriptor]})
        return descriptor

    def open(self, path):
        self._enter("open")
        descriptor = super().open(path)
        self._open[descriptor] = self._node(path)
        return descriptor

    def write(self, descriptor, data, offset):
        self._enter("write")
        data = bytes(data[: self.write_bytes_max])
        if self.full and offset + len(data) > os.fstat(descriptor).st_size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._open[descriptor].unsynced.append((offset, data))
        return super().write(descriptor, data, offset)

    def truncate(self, descriptor, size):
        self._enter("truncate")
        self._open[descriptor].unsynced.append((size, None))
        super().truncate(descriptor, size)

    def sync(self, descriptor):
        held, self._held = self._held, None
        if held:
            held.reached.set()
            held.released.wait()
        file = self._open[descriptor]
        try:
            self._enter("sync")
        except OSError:
            if self.powered:
                # As Linux does: the pages stay readable, but no later sync writes them.
                file.unsynced.clear()
            raise
        file.settle(lambda: True)

    def rename(self, source, target):
        self._enter("rename")
        node = self._node(source)
        self._node(target)
        super().rename(source, target)
        self._link(source.parent, {source: None, target: node})

    def remove(self, path):
        self._enter("remove")
        if self._node(path):
            super().remove(path)
            self._link(path.parent, {path: None})

    def make_folder(self, folder):
        self._enter("make_folder")
        super().make_folder(folder)
        self._link(folder.parent, {folder: FOLDER})

    def sync_folder(self, folder):
        self._enter("sync_folder")
        for change in list(self._unsynced):
            if change[0] == folder:
                self._durable.update(change[1])
                self._unsynced.remove(change)
