"""Fuzzes a server of its own, on a loopback port: `python -m tests.fuzz.http_api SECONDS`."""

import os
import random
import re
import sys
import tempfile
import time
from collections import Counter

import hypothesis
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from perdure.compat.agent_hub import routes as pages
from perdure.compat.dal import routes as dal
from perdure.http.openapi import request_schema
from tests.support import Server, cli

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
# Their argument is a path, which would lead out of the temporary folder.
LEFT_OUT = ["backup", "restore"]
# A random name meets nothing, so most are replaced with ones that other requests have used.
NAMES = ("agent", "to", "queue", "topic", "kb", "project", "path", "name", "key", "log", "lease")
EXAMPLES_PER_ROUND = 15

PAGES = "/api/v1/projects/{project}/kb/"
# dal's and agent-hub's routes are not in the OpenAPI document.
TRANSLATIONS = [
    ("post", "/message", dal._MessageBody),
    ("post", "/task", dal._TaskBody),
    ("get", PAGES + "pages", pages._Listing),
    ("get", PAGES + "pages/{path}", pages._Reading),
    ("put", PAGES + "pages/{path}", pages._Putting),
    ("delete", PAGES + "pages/{path}", pages._Guarded),
    ("post", PAGES + "pages/{path}/revert", pages._Reverting),
    ("post", PAGES + "pages/{path}/review", pages._Guarded),
    ("post", PAGES + "promote", pages._Promoting),
    ("get", PAGES + "versions", pages._Versions),
    ("delete", PAGES + "versions", pages._OfPage),
    ("get", PAGES + "history", pages._Log),
    ("get", PAGES + "backlinks", pages._Backlinks),
]


def describe(server):
    document = server.http.get("/api/v1/openapi.json").json()
    for name in LEFT_OUT:
        del document["paths"][f"/api/v1/{name}"]
    for method, path, arguments in TRANSLATIONS:
        schema = request_schema(arguments)
        # With no behavior to answer, a wait would not end.
        schema["properties"].pop("wait", None)
        parameters = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"{(\w+)}", path)
        ]
        route = {"parameters": parameters, "responses": {"default": {"description": "Any"}}}
        if method in ("get", "delete"):
            for name, part in schema["properties"].items():
                parameters.append({"name": name, "in": "query", "schema": part})
        else:
            route["requestBody"] = {"content": {"application/json": {"schema": schema}}}
        document["paths"].setdefault(path, {})[method] = route
    del document["security"]
    return schemathesis.openapi.from_dict(document)


def aim(arguments, waits):
    if not isinstance(arguments, dict):
        return
    for name in NAMES:
        if isinstance(arguments.get(name), str) and random.random() < 0.8:
            arguments[name] = random.choice("ab")
    if waits or "timeout" in arguments:
        arguments["timeout"] = 0
    aim(arguments.get("next"), waits=False)


class Fuzzer:
    def __init__(self, server):
        self.server = server
        self.statuses = Counter()
        self.faults = {}

    def try_out(self, operation, mode):
        @hypothesis.settings(
            max_examples=EXAMPLES_PER_ROUND,
            deadline=None,
            database=None,
            verbosity=hypothesis.Verbosity.quiet,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(operation.as_strategy(generation_mode=mode))
        def requests(case):
            self.send(case, waits="/wait_" in operation.path or operation.path.endswith("events"))

        for name in "ab":
            self.server.api("spawn", agent=name)
        try:
            requests()
        except (hypothesis.errors.Unsatisfiable, schemathesis.core.control.SkipTest):
            assert mode.is_negative, "only an operation with no arguments has no wrong ones"

    def send(self, case, waits):
        aim(case.path_parameters, waits=False)
        if case.method == "GET":
            case.query = case.query or {}
        elif waits and not isinstance(case.body, dict):
            case.body = {}
        aim(case.query if case.method == "GET" else case.body, waits)
        response = case.call(self.server.url, headers=dict(self.server.http.headers), timeout=60)
        self.statuses[response.status_code] += 1
        try:
            case.validate_response(response, checks=CHECKS)
        except FailureGroup as group:
            kind = (case.operation.label, group.exceptions[0].title)
            if self.faults.setdefault(kind, case) is case:
                print(*kind, case.query, case.body, group.exceptions[0].message, sep="\n  ")
                print(f"  {response.status_code} {response.text:.300}", flush=True)


def main(seconds):
    with tempfile.TemporaryDirectory() as folder:
        # No setting and no key of the user's must reach the server.
        kept = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "PERDURE_ADMIN_TOKEN": os.urandom(16).hex(),
        }
        os.environ.clear()
        os.environ.update(kept)
        os.chdir(folder)
        server = Server("host", "--store", "state.json")
        try:
            server.http.headers = {"Authorization": f"Bearer {kept['PERDURE_ADMIN_TOKEN']}"}
            operations = [found.ok() for found in describe(server).get_all_operations()]
            fuzzer, deadline = Fuzzer(server), time.monotonic() + seconds
            while time.monotonic() < deadline:
                for operation in random.sample(operations, len(operations)):
                    for mode in schemathesis.GenerationMode:
                        fuzzer.try_out(operation, mode)
            assert server.stop() == 0
        finally:
            server.kill()
        statuses = dict(sorted(fuzzer.statuses.items()))
        print(f"{fuzzer.statuses.total():,} requests to {len(operations)} routes: {statuses}")
        assert "Traceback" not in server.log(), server.log()
        cli("check", "--store", "state.json")
    return 1 if fuzzer.faults else 0


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1])))
