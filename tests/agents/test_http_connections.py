"""Connection failures, rate limits and timeouts of an HTTP agent, and whose fault each is."""

import asyncio
import gc
import signal
import ssl
import subprocess
import time
from collections import Counter

import pytest
from yarl import URL

from tests.peers.command import expect_phrases, make_turn
from tests.peers.http_agent import HttpAgent
from voicetestops.agents.http_client import pool
from voicetestops.agents.http_client.exchange import Exchange
from voicetestops.agents.http_client.request import HttpRequest
from voicetestops.runner.api import plan_run, run_suites
from voicetestops.settings.options import RunOptions

HELLO_TURN = make_turn("Hello", expect_phrases("hello"))


@pytest.fixture
def run_in_process(suite, http_agent, tmp_path):
    def run_scenarios(*scenarios):
        options = RunOptions(suite=[tmp_path / suite(*scenarios)], endpoint=http_agent.url)
        return asyncio.run(run_suites(plan_run(options)))

    return run_scenarios


@pytest.fixture
def early_probe(monkeypatch):
    monkeypatch.setattr(pool, "_PROBE_TURN_COUNT", 2)
    monkeypatch.setattr(pool, "_MIN_TURNS_DURING_PROBE", 1)


@pytest.mark.usefixtures("early_probe")
@pytest.mark.parametrize("close_delay_s", [0, 0.02])
def test_server_that_closes_connections_without_notice_passes(run_in_process, http_agent, close_delay_s):
    def respond_and_close(request):
        time.sleep(0.01)
        request.send_reply(200, {"spoken": "Hello"})
        time.sleep(close_delay_s)
        request.close_connection = True

    http_agent.respond = respond_and_close

    assert run_in_process([HELLO_TURN] * 20).passed
    assert [request["body"]["turnIndex"] for request in http_agent.requests] == list(range(20))


@pytest.mark.usefixtures("early_probe")
def test_turn_on_a_reused_connection_that_breaks_is_an_error_and_is_sent_once(run_in_process, http_agent):
    request_counts = Counter()

    def close_on_reuse(request):
        request_counts[request] += 1  # A handler serves one connection.
        time.sleep(0.01)
        request.close_connection |= request_counts[request] == 2
        return None if request_counts[request] == 2 else {"spoken": "Hello"}

    http_agent.respond = close_on_reuse

    report = run_in_process([HELLO_TURN] * 50)

    ((_, turn_result),) = report.iter_errors()
    assert "A reused connection closed" in turn_result.error
    assert len(http_agent.requests) == turn_result.index + 1


def test_one_429_in_a_single_scenario_is_retried(run_in_process, http_agent):
    responses = iter([(429, b"", [("Retry-After", "0.3")]), {"spoken": "Hello"}])
    http_agent.respond = lambda _: next(responses)

    report = run_in_process([HELLO_TURN])

    assert report.passed
    assert report.scenarios[0].turns[0].latency_ms < 300


@pytest.mark.parametrize(("is_answered", "expected_exit_code"), [(True, 2), (False, 1)])
def test_runner_stall_does_not_count_toward_the_timeout(
    command, suite, http_agent, is_answered, expected_exit_code
):
    def suspend_runner_and_respond(request):
        process.send_signal(signal.SIGSTOP)
        if is_answered:
            request.send_reply(200, {"spoken": "Hello"})
        time.sleep(0.8)
        process.send_signal(signal.SIGCONT)
        time.sleep(2)

    http_agent.respond = suspend_runner_and_respond

    process = command.start("--suite", suite([HELLO_TURN]), "--endpoint", http_agent.url, "--timeout-ms", 500)
    result = command.wait_for_result(process)

    assert result.exit_code == expected_exit_code
    assert ("The event loop stalled" in result.stdout) == is_answered


@pytest.mark.parametrize(
    ("arguments", "scheme"), [(["run"], "http"), (["load", "--calls", "1"], "https"), (["doctor"], "https")]
)
def test_dead_proxy_is_an_error(command, suite, closed_address, monkeypatch, arguments, scheme):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(f"{scheme}_proxy", f"http://me:hunter2@{closed_address}")

    result = command(*arguments, "--suite", suite([HELLO_TURN]), "--endpoint", f"{scheme}://agent.invalid/")

    assert result.exit_code == 2
    assert "through the proxy at 127.0.0.1: Connection refused" in result.stdout
    assert "hunter2" not in result.stdout


def test_untrusted_certificate_is_an_error_until_it_is_trusted(command, suite, tmp_path, monkeypatch):
    subprocess.run(
        "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out certificate.pem -subj /CN=agent "
        "-addext subjectAltName=IP:127.0.0.1",
        shell=True,
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    agent = HttpAgent()
    agent.socket = context.wrap_socket(agent.socket, server_side=True)
    flags = ("--suite", suite([HELLO_TURN]), "--endpoint", agent.url.replace("http", "https"))

    with agent:
        untrusted_result = command(*flags)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate.pem"))
        trusted_result = command(*flags)

    assert untrusted_result.exit_code == 2
    assert "is not trusted: self-signed certificate" in untrusted_result.stdout
    assert trusted_result.exit_code == 0


@pytest.mark.usefixtures("early_probe")
def test_connection_is_reused_only_within_the_idle_time_that_the_probe_showed(http_agent):
    handlers = []
    http_agent.respond = lambda request: handlers.append(request) or {"spoken": "Hello"}

    async def post_with_a_pause():
        request = HttpRequest(URL(http_agent.url), b"{}")
        connections = pool.ConnectionPool(request.url, {})
        while len(handlers) == len(set(handlers)):  # A handler serves one connection.
            await connections.send_request(request, Exchange(request.url))
        await asyncio.sleep(0.1)
        await connections.send_request(request, Exchange(request.url))
        await connections.close()

    asyncio.run(asyncio.wait_for(post_with_a_pause(), 10))

    assert handlers[-1] not in handlers[:-1]


def test_turns_leave_no_response_to_the_garbage_collector(run_in_process, http_agent):
    def count_exchanges():
        return sum(type(item) is Exchange for item in gc.get_objects())

    http_agent.respond = lambda request: request.send_reply(200, {"spoken": "Hello"})
    gc.disable()
    try:
        initial_count = count_exchanges()
        assert run_in_process([HELLO_TURN] * 10).passed
        assert count_exchanges() <= initial_count + 1
    finally:
        gc.enable()
