"""End-to-end calls from the command, through baresip, to SIPp."""

import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack

import numpy as np
import pytest
import soundfile

from tests.peers.capture import RTP_PORTS, capture_packets, measure_latencies_by_call_ms
from tests.peers.command import (
    expect_phrases,
    forbid_pattern,
    get_failure_codes,
    list_processes_under,
    make_check,
    make_turn,
    wait_for_output_line,
    wait_until,
)
from voicetestops.audio.buffer import AudioBuffer

#: Covers endpointing, speech recognition on a busy machine, and the caller's next turn.
PAUSE_BETWEEN_REPLIES_S = 11
#: The first run may download models before it dials.
DIAL_TIMEOUT_S = 300
MIN_SPEECH_AMPLITUDE = 300
HELLO_TURN = make_turn("Hello?", forbid_pattern("x"))


def list_leaked_resources(command):
    """Returns the processes and files that remain in the command's temporary directory."""
    return [*list_processes_under(command.temporary_directory), *command.temporary_directory.iterdir()]


def find_speech_interval_s(samples, sample_rate):
    """Returns the times of the first and the last sample above MIN_SPEECH_AMPLITUDE."""
    speech_indices = np.flatnonzero(np.abs(samples) > MIN_SPEECH_AMPLITUDE)
    return speech_indices[0] / sample_rate, speech_indices[-1] / sample_rate


def test_two_turns_share_one_call_and_are_checked_on_their_transcripts(command, suite, sipp, shared_data):
    greeting, first_reply, second_reply = (
        AudioBuffer.read_wav(shared_data / "speech" / f"{name}.wav") for name in ("en-09", "en-06", "en-04")
    )
    sipp.answer(0.2, greeting, PAUSE_BETWEEN_REPLIES_S, first_reply, PAUSE_BETWEEN_REPLIES_S, second_reply)
    turns = [
        make_turn(
            "Is there a fee?",
            expect_phrases("fifteen dollars"),
            expect_phrases("late cancellation"),
            expect_phrases("$50"),
        ),
        make_turn(
            "Will they agree?",
            expect_phrases("can't guarantee"),
            expect_phrases("I can guarantee"),
            forbid_pattern("seller"),
        ),
    ]
    suite_path = suite({"greeting": {"expect": [expect_phrases("nine to five")]}, "turns": turns})

    result = command("run", "--suite", suite_path, "--agent", "sip", "--sip-uri", sipp.uri)

    assert result.exit_code == 1
    assert result.scenario["greeting"]["passed"]
    turn_results = result.scenario["turns"]
    failed_expectations = [
        [failure["expected"] for failure in turn_result["failures"]] for turn_result in turn_results
    ]
    assert failed_expectations == [['any of "$50"'], ['any of "I can guarantee"', "no match for /seller/"]]
    # A pattern has no score that could rule out a mishearing, so its turn is transcribed again.
    assert turn_results[1]["heardAgain"]
    assert len(sipp.get_requests("INVITE")) == len(sipp.get_requests("BYE")) == 1
    assert result.scenario["call"]["hungUpBy"] == "caller"


def test_time_to_first_word_agrees_with_a_packet_capture(command, suite, sipp, synthesize_speech, tmp_path):
    sipp.answer(
        2.5, synthesize_speech("Tuesday is fully booked."), 4, synthesize_speech("Certainly, that is fine.")
    )
    latency_check = make_check("max_latency_ms", value=9000)
    turns = [make_turn("Is Tuesday free?", latency_check), make_turn("Friday, then.", latency_check)]
    suite_path = suite({"greeting": False, "turns": turns})
    capture_path = tmp_path / "call.pcap"

    with ExitStack() as stack:
        try:
            stack.enter_context(capture_packets(capture_path))
        except OSError:
            pytest.skip("capturing packets needs root, or sudo without a password")
        result = command("--suite", suite_path, "--sip-uri", sipp.uri, "--asr", "none", RTP_PORTS=RTP_PORTS)

    assert result.exit_code == 0, result.stdout
    turn_results = result.scenario["turns"]
    reported_ms = [turn_result["voiceMetrics"]["timeToFirstWordMs"] for turn_result in turn_results]
    captured_ms, *_ = measure_latencies_by_call_ms(capture_path).values()
    assert reported_ms == pytest.approx(captured_ms, abs=20)
    assert reported_ms == [turn_result["latencyMs"] for turn_result in turn_results]


def test_audio_file_turn_over_tcp_and_pcma_is_recorded_in_stereo(
    command, suite, sipp, synthesize_speech, tmp_path
):
    question = synthesize_speech("Are you open?")
    question.write_wav(tmp_path / "question.wav", trailing_silence_s=2)
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", "question.wav", "-ar", "44100", "-ac", "2", "question.mp3"],
        cwd=tmp_path,
        check=True,
    )
    sipp.answer(2, synthesize_speech("Yes, until six."), codec="PCMA", transport="tcp")
    checks = [expect_phrases("until 6"), make_check("audio_replay_present")]
    suite_path = suite({"greeting": False, "turns": [{"audio": "question.mp3", "expect": checks}]})
    sip_uri = f"sip:agent@localhost:{sipp.port}"
    caller_identity = '"Pat Doe" <sip:+12025550143@127.0.0.1>'
    sip_flags = ("--sip-uri", sip_uri, "--sip-from", caller_identity, "--sip-media-dir", "calls")

    result = command("run", "--suite", suite_path, *sip_flags, SIP_TRANSPORT="TCP", SIP_AUDIO_CODECS="pcma")

    assert result.exit_code == 0, result.stdout + result.stderr
    (invite,) = sipp.get_requests("INVITE")
    assert "SIP/2.0/TCP" in invite
    assert "PCMA/8000" in invite
    assert "PCMU" not in invite
    assert f"From: {caller_identity}" in invite

    (recording_path,) = (tmp_path / "calls").glob("*.wav")
    frames, sample_rate = soundfile.read(recording_path, dtype="int16")
    caller_samples, agent_samples = frames.T
    caller_start_s, caller_end_s = find_speech_interval_s(caller_samples, sample_rate)
    agent_start_s, _ = find_speech_interval_s(agent_samples, sample_rate)
    assert caller_end_s - caller_start_s == pytest.approx(question.duration_s, abs=0.15)
    turn_result = result.scenario["turns"][0]
    assert turn_result["audio"]["url"] == recording_path.as_uri()
    assert turn_result["audio"]["startMs"] == pytest.approx(1000 * agent_start_s, abs=40)
    assert turn_result["latencyMs"] == pytest.approx(1000 * (agent_start_s - caller_end_s), abs=60)


@pytest.mark.parametrize(
    ("signal_number", "expected_exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)]
)
def test_signal_hangs_up_and_reports_the_finished_turns(
    command, suite, sipp, synthesize_speech, signal_number, expected_exit_code
):
    sipp.answer(1.5, synthesize_speech("We open at nine."))
    turns = [
        make_turn("Hello?", expect_phrases("nine")),
        make_turn("And on Sunday?", expect_phrases("closed")),
    ]
    suite_path = suite({"greeting": False, "turns": turns}, [make_turn("Never reached", expect_phrases("x"))])
    process = command.start("run", "--suite", suite_path, "--sip-uri", sipp.uri)
    wait_for_output_line(process, "turn 2/2")
    assert list_processes_under(command.temporary_directory)

    os.killpg(process.pid, signal_number)  # A terminal signals the whole process group.
    result = command.wait_for_result(process)

    assert result.exit_code == expected_exit_code
    assert len(sipp.get_requests("INVITE")) == len(sipp.get_requests("BYE")) == 1
    assert not list_leaked_resources(command)
    interrupted_scenario, pending_scenario = result.report["scenarios"]
    assert [turn_result["status"] for turn_result in interrupted_scenario["turns"]] == ["passed", "skipped"]
    assert (command.directory / interrupted_scenario["call"]["recording"]).is_file()
    assert pending_scenario["status"] == "skipped"
    assert result.report["interrupted"]
    assert not result.report["passed"]


def test_sigkill_hangs_up_and_leaks_no_resource(command, suite, sipp):
    sipp.answer()
    process = command.start(
        "run", "--suite", suite([make_turn("Hello?", expect_phrases("x"))]), "--sip-uri", sipp.uri
    )
    wait_until(lambda: sipp.get_requests("ACK"), DIAL_TIMEOUT_S)

    process.kill()

    wait_until(lambda: sipp.get_requests("BYE"), timeout_s=5)
    wait_until(lambda: not list_leaked_resources(command), timeout_s=5)


def test_runner_stall_is_an_error_and_not_a_latency_failure(command, suite, sipp, synthesize_speech):
    sipp.answer(2.5, synthesize_speech("We open at nine."))
    turn = make_turn("Hello?", make_check("max_latency_ms", value=2600))
    process = command.start(
        "run", "--suite", suite({"greeting": False, "turns": [turn]}), "--sip-uri", sipp.uri
    )
    wait_until(lambda: sipp.get_requests("ACK"), DIAL_TIMEOUT_S)

    time.sleep(1.5)
    process.send_signal(signal.SIGSTOP)
    time.sleep(5)
    process.send_signal(signal.SIGCONT)
    result = command.wait_for_result(process)

    assert result.exit_code == 2
    assert "timestamps are uncertain" in result.stdout
    assert result.report["summary"]["failures"] == 0


def test_transfer_is_not_followed_and_fails_the_next_turn(command, suite, sipp, synthesize_speech):
    turns = [
        make_turn("Help.", expect_phrases("transfer")),
        make_turn("Hello?", expect_phrases("x")),
        make_turn("Anyone?", expect_phrases("x")),
    ]
    with socket.socket(type=socket.SOCK_DGRAM) as target_socket:
        target_socket.bind(("127.0.0.1", 0))
        target_uri = f"sip:person@127.0.0.1:{target_socket.getsockname()[1]}"
        sipp.answer(1.5, synthesize_speech("I will transfer you."), target_uri)

        result = command("run", "--suite", suite({"greeting": False, "turns": turns}), "--sip-uri", sipp.uri)

        with pytest.raises(BlockingIOError):
            target_socket.recv(2000, socket.MSG_DONTWAIT)
    statuses = [turn_result["status"] for turn_result in result.scenario["turns"]]
    assert statuses == ["passed", "failed", "skipped"]
    assert "The agent transferred the call" in result.stdout
    assert result.scenario["call"]["transferTarget"] == target_uri


def test_reply_timeout_reports_that_no_rtp_arrived(command, suite, sipp):
    sipp.answer()
    suite_path = suite({"greeting": False, "turns": [HELLO_TURN]})

    result = command("run", "--suite", suite_path, "--sip-uri", sipp.uri, "--sip-call-timeout-ms", 1000)

    assert result.exit_code == 1
    assert get_failure_codes(result.scenario["turns"][0]) == ["agent_error"]
    assert "No reply within 1 s, and not one audio packet arrived" in result.stdout
    assert sipp.get_requests("BYE")


def test_unanswered_call_is_canceled(command, suite, sipp):
    sipp.ring_forever()
    result = command("run", "--suite", suite([HELLO_TURN]), "--sip-uri", sipp.uri, SIP_CALL_TIMEOUT_MS=2500)
    assert result.exit_code == 1
    assert "The call was not answered within 2.5 s." in result.stdout
    assert sipp.get_requests("CANCEL")


def test_busy_response_is_an_agent_error(command, suite, sipp):
    sipp.reject("486 Busy Here")
    result = command("run", "--suite", suite([HELLO_TURN]), "--sip-uri", sipp.uri)
    assert result.exit_code == 1
    assert "The agent is busy (486 Busy Here)." in result.stdout
    assert result.scenario["call"]["sipStatus"] == 486


@pytest.mark.parametrize(
    ("transport", "expected_reason"), [("udp", "nothing listens"), ("tcp", "Connection refused")]
)
def test_unreachable_server_is_reported_with_its_address(
    command, suite, closed_address, transport, expected_reason
):
    sip_flags = ("--sip-uri", f"agent@{closed_address}", "--sip-transport", transport)
    result = command("run", "--suite", suite([HELLO_TURN]), *sip_flags)
    assert result.exit_code == 1
    assert f"Cannot reach {closed_address} ({expected_reason}" in result.stdout
