"""Hosts call from any thread and any loop, whichever flavour of runtime they were given."""

from typing import Any

from perdure.links.link import ThreadLink, for_any_thread
from perdure.persist.errors import Invalid


def link_of(runtime: Any) -> ThreadLink:
    """`runtime` is from `open_runtime` or `connect`, of `perdure` or of `perdure.sync`."""
    if (link := getattr(runtime, "_link", None)) is None:
        raise Invalid(f"an adapter takes an open runtime, not {runtime!r:.80}")
    return for_any_thread(link)
