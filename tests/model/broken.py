"""Deliberately broken variants of perdure, each made by replacing one name."""

from perdure.persist.file import journal
from perdure.persist.store import Batch, Store
from perdure.testing.device import Device


def missing_sync(patch):
    """Of the journal only, so that the store still opens and only what it holds is wrong."""
    journals, create, sync = {}, Device.create, Device.sync

    def noting(disk, path, like, **options):
        descriptor = create(disk, path, like, **options)
        journals[descriptor] = path.suffix == ".wal"
        return descriptor

    patch.setattr(Device, "create", noting)
    patch.setattr(Device, "sync", lambda disk, file: journals.get(file) or sync(disk, file))


def missing_directory_sync(patch):
    """The one that makes a new journal's name durable. Those after a rename stay."""
    sync_folder = Device.sync_folder

    def unless_after_a_write(disk, folder):
        if disk.calls[-2:] != ["write", "sync"]:
            sync_folder(disk, folder)

    patch.setattr(Device, "sync_folder", unless_after_a_write)


def ignored_checksum(patch):
    patch.setattr(journal, "crc32", lambda *_: 0)


def early_reply(patch):
    """The output gate stands open."""
    patch.setattr(Batch, "then", lambda batch, release: release())


def letter_applied_twice(patch):
    """Its row is written though it has been applied, so the next boot carries it again."""
    patch.setattr(Store, "unstage", lambda *_: True)


VARIANTS = [
    missing_sync,
    missing_directory_sync,
    ignored_checksum,
    early_reply,
    letter_applied_twice,
]
