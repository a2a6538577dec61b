"""SIP authentication and registration, through a real Kamailio."""

import pytest

from tests.peers.command import expect_phrases, list_processes_under, make_turn, wait_until
from tests.peers.kamailio import run_kamailio

PASSWORD_WITH_SPECIAL_CHARACTERS = 'p;a"s s\\w$rd<é>'
#: Exceeds the limit of baresip's password prompt.
LONG_PASSWORD = "0123456789abcdef" * 4 + "; x"


@pytest.fixture
def suite_path(suite):
    return suite({"greeting": False, "turns": [make_turn("Hello?", expect_phrases("good morning"))]})


@pytest.mark.parametrize(
    ("password", "should_register"),
    [
        (PASSWORD_WITH_SPECIAL_CHARACTERS, False),
        (PASSWORD_WITH_SPECIAL_CHARACTERS, True),
        (LONG_PASSWORD, True),
    ],
)
def test_call_authenticates_without_exposing_the_password_in_process_lists(
    command, suite_path, sipp, synthesize_speech, tmp_path, password, should_register
):
    sipp.answer(1.5, synthesize_speech("Good morning."))
    with run_kamailio(tmp_path, sipp.uri, password, must_register=should_register) as trunk:
        flags = ["--sip-uri", f"sip:2000@{trunk.address}", "--sip-from", "+1 (202) 555-0143"]
        variables = {
            "SIP_USERNAME": "alice",
            "SIP_PASSWORD": password,
            "SIP_SERVER": trunk.address if should_register else "",
        }
        process = command.start("run", "--suite", suite_path, *flags, **variables)
        wait_until(lambda: sipp.get_requests("ACK") or process.poll() is not None, 300)
        assert not any(password in command_line for command_line in list_processes_under(tmp_path))
        result = command.wait_for_result(process)

        assert result.exit_code == 0, result.stdout + result.stderr
        trunk_log = trunk.read_log()
        assert "authenticated INVITE from sip:+12025550143@127.0.0.1" in trunk_log
        assert ("registered alice" in trunk_log) == should_register
        assert ("expires=0" in trunk_log) == should_register
    assert len(sipp.get_requests("INVITE")) == len(sipp.get_requests("BYE")) == 1


def test_call_is_routed_through_the_proxy(
    command, suite_path, sipp, synthesize_speech, tmp_path, closed_address
):
    sipp.answer(1.5, synthesize_speech("Good morning."))
    unreachable_uri = f"sip:2000@{closed_address}"
    with run_kamailio(tmp_path, sipp.uri, "secret") as trunk:
        flags = ["--sip-uri", unreachable_uri, "--sip-proxy", trunk.address]
        result = command("run", "--suite", suite_path, *flags, SIP_USERNAME="alice", SIP_PASSWORD="secret")
        assert result.exit_code == 0, result.stdout + result.stderr
        assert f"from sip:alice@127.0.0.1 to {unreachable_uri}" in trunk.read_log()


@pytest.mark.parametrize("should_register", [False, True])
def test_wrong_password_is_a_setup_error_and_is_not_printed(
    command, suite_path, sipp, tmp_path, should_register
):
    with run_kamailio(tmp_path, sipp.uri, "correct") as trunk:
        variables = {
            "SIP_USERNAME": "alice",
            "SIP_PASSWORD": "hunter2",
            "SIP_SERVER": trunk.address if should_register else "",
        }
        result = command("run", "--suite", suite_path, "--sip-uri", f"sip:2000@{trunk.address}", **variables)
    assert result.exit_code == 2
    assert f"{trunk.address} rejected the username or password" in result.stdout
    assert result.scenario["status"] == "error"
    assert "hunter2" not in result.stdout + result.stderr + str(result.report)


def test_challenge_without_credentials_names_the_variables(command, suite_path, sipp, tmp_path):
    with run_kamailio(tmp_path, sipp.uri, "correct") as trunk:
        result = command("run", "--suite", suite_path, "--sip-uri", f"sip:2000@{trunk.address}")
    assert result.exit_code == 2
    assert "requires credentials" in result.stdout
    assert "VOICE_TESTOPS_SIP_USERNAME" in result.stdout


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_no_invite_is_sent_if_the_registrar_is_unreachable(
    command, suite_path, sipp, closed_address, transport
):
    sipp.answer()
    variables = {
        "SIP_USERNAME": "alice",
        "SIP_PASSWORD": "secret",
        "SIP_SERVER": f"{closed_address};transport={transport}",
    }
    result = command("run", "--suite", suite_path, "--sip-uri", sipp.uri, **variables)
    assert result.exit_code == 1
    assert f"Cannot reach the registrar {closed_address}" in result.stdout
    assert not sipp.get_requests("INVITE")
