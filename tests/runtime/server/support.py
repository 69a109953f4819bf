"""What the tests of a running server share."""

import json
import socket
import time


def eventually(condition):
    """Returns the first true value."""
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return found


def waited(server, route, text, key="", **more):
    """Posts to /message or /task as ada, and waits for the turn."""
    if route == "/message":
        body = {"sender_id": "ada", "content": text}
    else:
        body = {"requester_id": "ada", "description": text}
    headers = {"Idempotency-Key": key}
    return server.http.post(route, json=body | {"wait": True} | more, headers=headers)


def begin(server, operation, **arguments):
    """Returns the socket of a call that the server has taken up, with its reply still to read."""
    body = json.dumps(arguments).encode()
    client = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    client.sendall(
        b"POST /api/v1/%b HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        b"Connection: close\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
        % (operation.encode(), len(body))
    )
    assert b"100 Continue" in client.recv(1000)
    client.sendall(body)
    server.api("status")
    return client


def finish(client):
    """Returns the status and the body."""
    with client, client.makefile("rb") as reply:
        head, _, body = reply.read().partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)
