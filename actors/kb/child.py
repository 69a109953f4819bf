"""The Prolog process: python -I child.py REQUESTS_FD REPLIES_FD PARENT_PID MEMORY_BYTES

It is a script, and imports nothing of perdure's, so that it starts quickly. A message in either
direction is its length and then `marshal`'s bytes.
"""

import marshal
import os
import resource
import signal
import sys
import time
from _thread import start_new_thread

LENGTH_BYTES = 4


def die_with(parent: int) -> None:
    # Linux's own death signal follows the parent's thread, and a pipe is kept open by its forks.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def main(requests_fd: int, replies_fd: int, parent: int, memory_bytes: int) -> None:
    start_new_thread(die_with, (parent,))
    for limit in (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE):
        resource.setrlimit(limit, (0, 0))
    # macOS has no working limit on memory. There, Prolog's own on its stacks has to do.
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))

    import janus_swi as janus

    janus.cmd("user", "use_module", os.path.join(os.path.dirname(__file__), "prolog", "main.pl"))
    janus.cmd("kb_main", "start", memory_bytes // 4)
    with open(requests_fd, "rb") as requests, open(replies_fd, "wb") as replies:
        while length := int.from_bytes(requests.read(LENGTH_BYTES)):
            limit_s, request = marshal.loads(requests.read(length))
            signal.setitimer(signal.ITIMER_REAL, limit_s)
            reply = janus.apply_once("kb_main", "handle", request)
            signal.setitimer(signal.ITIMER_REAL, 0)
            text = marshal.dumps(reply)
            replies.write(len(text).to_bytes(LENGTH_BYTES) + text)
            replies.flush()
    os._exit(0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
