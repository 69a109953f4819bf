"""How many Prolog processes suit this machine."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# An empty one takes about a tenth of this, and few come near `prolog_memory`.
_BYTES_EACH = 256 * 2**20
# Each takes two, and the store and the server need most of them.
_DESCRIPTORS_EACH = 8
# With two, one runaway goal does not hold up all other knowledge bases.
_FEWEST, _MOST = 2, 64


def default_processes(root: Path = Path("/")) -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    fitting = min([physical, *_cgroup_limits(root)]) // _BYTES_EACH
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptors != resource.RLIM_INFINITY:
        fitting = min(fitting, descriptors // _DESCRIPTORS_EACH)
    return max(_FEWEST, min(fitting, _MOST))


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Those of this process's groups and of all above them. A container sees its own at the top."""
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:
            mount, names = root / "sys/fs/cgroup", ["memory.max", "memory.high"]
        elif "memory" in controllers.split(","):
            mount, names = root / "sys/fs/cgroup/memory", ["memory.limit_in_bytes"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for file in (mount / folder / name for folder in (own, *own.parents) for name in names):
            # With no limit, it is missing or says "max".
            with suppress(OSError, ValueError):
                yield int(file.read_text())
