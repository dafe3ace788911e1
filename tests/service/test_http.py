import contextlib
import json
import logging
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import quote

import msgspec
import pytest

from stream_mdl import Model, Refused, reports
from stream_mdl.mapping import FieldMap
from stream_mdl.service import http, http_model
from stream_mdl.service.health import STUCK_SECONDS, Health
from stream_mdl.service.http_model import MAX_BODY_BYTES, MAX_EVENTS
from stream_mdl.service.metrics import Metrics

PILLS = {"domain": "sales", "text": "cheap pills"}
TOKEN = "a-token-for-the-tests"
OPEN_PATHS = ("/metrics", "/healthz", "/readyz")


class Site:
    def __init__(self, address="127.0.0.1:0", token=None, convert=None):
        self.now, self.model = 0, Model(memory="16MiB")
        self.model.learn_many([PILLS, {**PILLS, "text": "meeting minutes"}] * 3, [1, -1] * 3)
        metrics = Metrics(self.model.pipeline)
        self.health = Health(metrics, lambda: self.now)
        self.health.set_not_ready(None)
        self.owns = lambda domain: domain != "elsewhere"
        self.server = http.serve(
            address,
            metrics,
            self.health,
            self.model,
            token=token,
            convert=convert,
            owns=lambda domain: self.owns(domain),
            partition=lambda domain: 4,
        )

    def ask(self, path, body=None, **headers):
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
        with contextlib.closing(HTTPConnection(self.server.address, timeout=60)) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.load(response) if is_json else response.read().decode()

    def statuses(self, **headers):
        """Of the two questions that the model answers."""
        asked = (("/predict", PILLS), ("/domains/sales", None))
        return {self.ask(path, body, **headers)[0] for path, body in asked}

    def open_statuses(self, **headers):
        return [self.ask(path, **headers)[0] for path in OPEN_PATHS]

    def send(self, start):
        connection = socket.create_connection(self.server.address.split(":"), timeout=60)
        connection.sendall(start)
        return connection


@pytest.fixture
def open_site():
    with contextlib.ExitStack() as stack:

        def opened(**options):
            site = Site(**options)
            stack.callback(site.server.close)
            return site

        yield opened


@pytest.fixture
def site(open_site):
    return open_site()


def test_one_event_or_many_get_the_models_answers_and_teach_nothing(site):
    before = reports.fingerprint(site.model.pipeline), site.model.totals
    events = [
        {**PILLS, "id": 7, "label": "ham", "forget": True},
        {"domain": 12, "email": "Subject: meeting\n\nminutes"},
        {"domain": "new", "features": {"score": 2.5}},
    ]
    wanted = msgspec.to_builtins(site.model.classify_many(events))
    assert site.ask("/predict", events) == (200, wanted)
    assert site.ask("/predict", events[0]) == (200, wanted[0])
    assert site.ask("/predict", msgspec.msgpack.encode(events)) == (200, wanted)
    assert site.ask("/predict", []) == (200, [])
    assert (wanted[0]["id"], wanted[0]["label"]) == (7, 1)
    assert (reports.fingerprint(site.model.pipeline), site.model.totals) == before


def test_an_explanation_names_words_and_adds_up(site):
    explanation = site.ask("/predict?explain=true", PILLS)[1]["explanation"]
    assert {"cheap", "pills"} <= {word["text"] for word in explanation["words"]}
    parts = (explanation[part] for part in ("shared", "group", "own", "bias"))
    assert sum(parts) == pytest.approx(explanation["score"], abs=1e-4)
    assert len(site.ask("/predict?explain=1", PILLS)[1]["explanation"]["words"]) == 1


@pytest.mark.parametrize("name", ["a/b", "50%41", "..", "me@example.com", "日本 語", "{x}\n?#+"])
def test_a_domain_is_found_whatever_its_name(site, name):
    path = f"/domains/{quote(name, safe='')}"
    assert site.ask(path) == (404, {"error": "the model has no such domain", "domain": name})
    site.model.learn_one({"domain": name, "text": "hello"}, 1)
    assert site.ask(path) == (200, msgspec.to_builtins(site.model.domain(name)))


@pytest.mark.parametrize(
    ("query", "body", "status", "cause"),
    [
        ("", b"", 400, "must be an event"),
        ("", b'{"text": "private', 400, "truncated"),
        ("", b'{"x":' + b"[" * 100_000, 400, "nested too deeply"),
        ("", b'{"domain": "a", "text": "private \xff"}', 400, "UTF-8"),
        ("", b'{"domain": "a", "text": "private \\ud800 and more"}', 400, "surrogate"),
        ("", {"domain": "a", "text": 5}, 400, "$.text"),
        ("", [PILLS, {"text": "private"}], 400, "input 1: the event names no domain"),
        ("", {"domain": "a"}, 400, "no `text`"),
        ("", {"domain": "a" * 300, "text": "private"}, 400, "longer than"),
        ("?explain=-1", PILLS, 400, "`explain`"),
        ("", [PILLS] * (MAX_EVENTS + 1), 413, "at most"),
        ("?explain=1000", [PILLS] * 100, 413, "at most"),
        ("", b" " * (4 * MAX_BODY_BYTES), 413, "bytes"),
        ("", (b" " * MAX_BODY_BYTES, b"  "), 413, "bytes"),  # sent in chunks, with no length
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_the_cause_without_its_text(site, query, body, status, cause):
    answer = site.ask(f"/predict{query}", body)
    assert answer[0] == status
    assert cause in answer[1]["error"] and "private" not in answer[1]["error"]
    assert site.statuses() == {200}


def test_a_body_announced_as_too_large_is_refused_before_it_comes(site):
    with site.send(
        b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999999\r\n\r\n"
    ) as slow:
        assert b" 413 " in slow.recv(100)


def test_a_body_that_never_comes_times_out(site, monkeypatch):
    monkeypatch.setattr(http_model, "BODY_SECONDS", 0.01)
    with site.send(
        b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
    ) as slow:
        assert b" 408 " in slow.recv(100)


def test_another_workers_domain_is_refused_with_its_partition(site):
    mixed = [PILLS, {**PILLS, "domain": "elsewhere"}]
    for status, answer in (site.ask("/predict", mixed), site.ask("/domains/elsewhere")):
        assert (status, answer["domain"], answer["partition"]) == (421, "elsewhere", 4)


def test_a_domain_that_leaves_during_the_question_gets_no_answer(site):
    owned = [False, True]
    site.owns = lambda domain: owned.pop()
    assert site.ask("/predict", PILLS)[0] == 421


def test_a_worker_that_is_not_ready_or_stuck_says_so(site):
    site.health.set_not_ready("restoring")
    assert (site.statuses(), site.open_statuses()) == ({503}, [200, 200, 503])
    assert site.ask("/readyz") == (503, "restoring\n")
    site.health.set_not_ready(None)
    assert (site.statuses(), site.open_statuses()) == ({200}, [200, 200, 200])
    site.now += STUCK_SECONDS + 1
    assert (site.statuses(), site.open_statuses()) == ({503}, [200, 503, 503])


def test_a_token_guards_the_model_but_not_metrics_or_health(open_site):
    site = open_site(token=f"{TOKEN}\n")  # as read from a file
    assert (site.statuses(), site.open_statuses()) == ({401}, [200] * 3)
    for wrong in ("Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer \xff"):
        assert site.statuses(Authorization=wrong) == {401}
    assert site.statuses(Authorization=f"Bearer {TOKEN}", Host="worker.example") == {200}


@pytest.mark.parametrize("token", [None, "", " "])
def test_beyond_loopback_the_model_is_closed_without_a_token(open_site, monkeypatch, token):
    assert not any(map(http.is_loopback, ("0.0.0.0", "::", "192.0.2.1")))
    monkeypatch.setattr(http, "is_loopback", lambda host: False)  # tests listen on loopback only
    site = open_site(token=token)
    assert (site.statuses(Authorization="Bearer "), site.open_statuses()) == ({403}, [200] * 3)


def test_on_loopback_a_web_pages_own_host_name_is_refused(site):
    for host in ("page.example:9464", "localhost.page.example", "127.0.0.1.example"):
        assert (site.statuses(Host=host), site.open_statuses(Host=host)) == ({403}, [200] * 3)
    for host in ("localhost:9464", "LOCALHOST", "127.0.0.1", "[::1]:9464"):
        assert site.statuses(Host=host) == {200}


def test_slow_clients_neither_starve_health_checks_nor_pile_up(site, monkeypatch):
    monkeypatch.setattr(http, "MAX_CONNECTIONS", 20)
    starts = [
        b"",
        b"GET /met",
        b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n",
    ]
    with contextlib.ExitStack() as stack:
        slow = []
        for start in starts * 20:
            slow.append(stack.enter_context(site.send(start)))
            assert site.ask("/healthz")[0] == 200
        assert (site.statuses(), site.open_statuses()) == ({200}, [200] * 3)
        assert [connection.recv(1) for connection in slow[:30]] == [b""] * 30


def test_questions_that_wait_for_the_model_do_not_block_health_checks(site):
    with ThreadPoolExecutor(20) as clients:
        with site.model.pipeline.lock:
            waiting = [clients.submit(site.ask, "/predict", PILLS) for _ in range(20)]
            assert site.open_statuses() == [200] * 3
        assert {answer.result()[0] for answer in waiting} == {200}


def test_a_malformed_request_leaves_nothing_in_the_log(site, caplog):
    caplog.set_level(logging.DEBUG, "stream_mdl")
    start = f"GET /domains/a HTTP/1.1\r\nAuthorization : Bearer {TOKEN}\r\n\r\n"
    with site.send(start.encode()) as connection:
        assert b" 400 " in connection.recv(100)
    assert caplog.text == ""


def test_a_taken_address_is_refused_and_is_free_again_after_close(open_site):
    first = open_site()
    first.statuses()
    with pytest.raises(Refused, match="--http"):
        open_site(address=first.server.address)
    first.server.close()
    assert open_site(address=first.server.address).statuses() == {200}


@pytest.mark.parametrize("address", ["9464", "localhost", ":9464", "127.0.0.1:99999", "[::1"])
def test_an_address_that_is_no_host_and_port_is_refused(address):
    with pytest.raises(Refused, match="HOST:PORT"):
        Site(address)


def test_a_worker_with_mapped_fields_takes_its_own_records_and_the_usual_ones(open_site):
    site = open_site(convert=FieldMap(domain="account.id", text=("subject", "text")).convert)
    own = {"account": {"id": "sales"}, "subject": "cheap", "text": "pills"}
    mail = {"domain": "sales", "email": "Subject: meeting"}
    wanted = site.model.classify_many([{**PILLS, "text": "cheap\npills"}, PILLS, mail])
    assert site.ask("/predict", [own, PILLS, mail]) == (200, msgspec.to_builtins(wanted))
    assert site.ask("/predict", {**own, "subject": []})[0] == 400
