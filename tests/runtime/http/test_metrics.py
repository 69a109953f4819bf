"""`/metrics`, read as Prometheus reads it."""

from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

ODD = 'a "b"\\\né'


def scrape(server):
    response = server.http.get("/metrics")
    assert response.headers["content-type"].startswith("text/plain")
    return {
        (sample.name.removeprefix("perdure_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


def test_metrics_count_what_waits_what_overflows_and_how_turns_end(serve):
    Path("agent.toml").write_text("[agent]\nqueue_cap = 3\nmax_attempts = 2\nretry_delay = 0.001")
    server = serve("a")
    server.api("spawn", agent=ODD)
    server.api("assign", to=ODD, body=1)
    for number in range(5):
        server.api("send", to="a", body=number)
    full = scrape(server)
    assert full["queue_depth", "a", "messages"] == full["waiting", "messages"] == 3
    assert full["queue_depth", ODD, "tasks"] == full["waiting", "tasks"] == 1
    assert full["overflows_total", "evicted"] == full["dead_letters",] == 2
    assert (full["agents",], full["durable",], full["failed_commits_total",]) == (2, 1, 0)

    def turn():
        return {"agent": "a", "lease": server.api("claim", agent="a", timeout=30)["lease"]}

    first = turn()
    assert scrape(server)["open_turns",] == 1
    server.api("commit", remember={str(n): n for n in range(100)}, **first)
    server.api("release", **turn())
    for _ in range(2):
        server.api("release", error="it broke", **turn())
    after = scrape(server)
    assert {key[1]: value for key, value in after.items() if key[0] == "turns_total"} == {
        "committed": 1,
        "released": 1,
        "failed": 1,
        "dead_letter": 1,
        "conflict": 0,
        "migrated": 0,
        "waiting": 0,
    }
    assert (after["waiting", "messages"], after["open_turns",]) == (1, 0)
    commits = after["batch_rows_count",]
    assert commits == after["sync_seconds_count",] > full["sync_seconds_count",] >= 7
    assert after["batch_rows_bucket", "256"] == commits == after["batch_rows_bucket", "64"] + 1
    assert after["sync_seconds_sum",] > 0
    server.kill()

    server = serve("--overflow", "reject")
    statuses = [server.http.post("/api/v1/send", json={"to": "a", "body": 1}) for _ in range(3)]
    assert [response.status_code for response in statuses] == [200, 200, 429]
    again = scrape(server)
    assert (again["overflows_total", "evicted"], again["overflows_total", "rejected"]) == (0, 1)
    assert (again["dead_letters",], again["waiting", "tasks"]) == (3, 1)
