"""`analyze`, and the transcript commands on recordings and reports."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.recordings.calls import RATE, mix_channel
from voicetestops.audio.dtmf import write_dtmf_tone
from voicetestops.speech.asr.base import Transcription
from voicetestops.speech.asr.whisper import WhisperRecognizer

GREETING = "Harbor Dental."
QUESTION = "Please call me back on 202 555 0142."
REPLY = "We will call you back today."
KEYS_REPLY = "Okay."
REPLY_WAIT_S = 6


@pytest.fixture(scope="module")
def speech(synthesize_speech):
    return {text: synthesize_speech(text) for text in (GREETING, QUESTION, REPLY, KEYS_REPLY)}


@pytest.fixture
def write_call(speech, tmp_path):
    """A function that writes a call, whose first reply takes `wait_s` and whose second turn is a key."""

    def write_recording(name, wait_s, *, is_agent_left=False):
        reply_start_s = 2 + speech[QUESTION].duration_s + wait_s
        key_start_s = reply_start_s + speech[REPLY].duration_s + 1
        caller = mix_channel(key_start_s + 2, {2: speech[QUESTION]})
        write_dtmf_tone(caller, RATE, "7", round(key_start_s * RATE))
        replies = {0.3: GREETING, reply_start_s: REPLY, key_start_s + 1: KEYS_REPLY}
        agent = mix_channel(key_start_s + 2, {start_s: speech[text] for start_s, text in replies.items()})
        (tmp_path / name).parent.mkdir(exist_ok=True)
        channels = [agent, caller] if is_agent_left else [caller, agent]
        soundfile.write(tmp_path / name, np.stack(channels, axis=1), RATE)
        return name

    return write_recording


@pytest.fixture
def known_transcripts(speech, monkeypatch):
    """Replaces Whisper by a lookup of the text whose speech is as long as the clip without its margins."""

    async def transcribe(self, audio, language):
        duration_s = audio.trim_silence().duration_s
        return Transcription(min(speech, key=lambda text: abs(speech[text].duration_s - duration_s)), 1, 0)

    monkeypatch.setattr(WhisperRecognizer, "transcribe", transcribe)


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def list_failures(report_path):
    scenarios = read_json(report_path)["scenarios"]
    return [
        failure["message"] for item in scenarios for turn in item["turns"] for failure in turn["failures"]
    ]


@pytest.mark.parametrize("name", ["booking-20270108-120622.wav", "call-20270108-120625.wav"])
def test_timestamp_in_a_file_name_is_not_redacted(cli, write_call, name):
    cli("analyze", write_call(name, 1), "--asr", "none", "--json", "report.json")

    (scenario,) = read_json("report.json")["scenarios"]
    assert scenario["title"] == name


def test_analyze_transcribes_both_sides_with_the_default_recognizer(cli, write_call):
    result = cli("analyze", write_call("call.flac", 1), "--json", "report.json")

    (scenario,) = read_json("report.json")["scenarios"]
    assert result.exit_code == 0, result.stdout
    assert re.search(r"call me back.*\[PHONE\]", scenario["turns"][0]["user"])
    assert "call you back" in scenario["turns"][0]["assistant"]
    assert scenario["turns"][0]["latencyMs"] == pytest.approx(1000, abs=20)


@pytest.mark.usefixtures("known_transcripts")
class TestWithKnownTranscripts:
    def test_analyze_lists_the_worst_call_first_and_outlasts_a_bad_file(self, cli, write_call):
        for name, wait_s in (("calls/a.wav", 1), ("calls/b.wav", 3.5), ("calls/d.wav", REPLY_WAIT_S)):
            write_call(name, wait_s)
        Path("calls/c.wav").write_bytes(b"")

        result = cli("analyze", "calls", "--json", "report.json", "--html", "report.html")

        scenarios = read_json("report.json")["scenarios"]
        assert result.exit_code == 1
        assert [(item["id"], item["status"]) for item in scenarios] == [
            ("d.wav", "failed"),
            ("b.wav", "failed"),
            ("c.wav", "error"),
            ("a.wav", "passed"),
        ]
        assert "ERROR calls/c.wav: The file is empty." in result.stdout
        page = Path("report.html").read_text(encoding="utf-8")
        assert page.count("data:audio/mpeg") == 3
        assert (
            "0142"
            not in re.sub(r"data:audio[^\"]*", "", page) + Path("report.json").read_text() + result.stdout
        )

    def test_agent_channel_left_gives_the_same_turns_and_waveforms(self, cli, write_call):
        cli("analyze", write_call("right.wav", 1), "--json", "right.json", "--html", "right.html")
        arguments = ("--agent-channel", "LEFT", "--json", "left.json", "--html", "left.html")
        cli("analyze", write_call("left.wav", 1, is_agent_left=True), *arguments)

        turns, waveforms = {}, {}
        for side in ("left", "right"):
            (scenario,) = read_json(f"{side}.json")["scenarios"]
            turns[side] = [(turn["user"], turn["assistant"], turn["latencyMs"]) for turn in scenario["turns"]]
            waveforms[side] = re.findall('<svg class="(?:caller|agent)".*', Path(f"{side}.html").read_text())
        assert turns["left"] == turns["right"]
        assert waveforms["left"] == waveforms["right"] != []

    def test_bad_call_becomes_a_suite_that_fails_on_it_and_passes_on_a_good_one(self, cli, write_call):
        cli("from-transcript", "--input", write_call("bad.wav", REPLY_WAIT_S), "--out", "suite.json")

        bad = cli("run", "suite.json", "--transcript", "bad.wav", "--json", "bad.json")
        good = cli("run", "suite.json", "--transcript", write_call("good.wav", 1))

        spoken_turn, keyed_turn = read_json("suite.json")["scenarios"][0]["turns"]
        assert "0142" not in spoken_turn["user"]
        assert keyed_turn["dtmf"] == "7"
        assert (bad.exit_code, good.exit_code) == (1, 0), bad.stdout + good.stdout
        assert list_failures("bad.json") == ["silenceMs is too high"]

    def test_trial_finds_the_fault_and_writes_no_audio_or_personal_data(self, cli, write_call):
        result = cli("transcript-trial", "--input", write_call("bad.wav", REPLY_WAIT_S), "--out-dir", "trial")

        assert result.exit_code == 0, result.stdout + result.stderr
        assert list_failures("trial/report.json") == ["silenceMs is too high"]
        assert not re.search(
            "0142|data:audio/mpeg", "".join(path.read_text() for path in Path("trial").iterdir())
        )

    def test_import_ranks_recordings_and_reports_by_their_faults(self, cli, write_call):
        write_call("calls/a.wav", 1)
        write_call("calls/b.wav", REPLY_WAIT_S)
        Path("calls/c.wav").write_bytes(b"")
        cli("analyze", "calls", "--json", "report.json")

        for source, manifest_path in (("calls", "a.json"), ("report.json", "b.json")):
            result = cli("import-calls", "--input", source, "--out", manifest_path)

            assert "2 read, 2 selected, 1 rejected" in result.stdout
            calls = read_json(manifest_path)["selectedCalls"]
            assert ["dead_air" in call["riskTags"] for call in calls] == [True, False]
        assert read_json("a.json")["selectedCalls"][0]["recordingPath"] == "calls/b.wav"

    @pytest.mark.parametrize(
        "arguments",
        [
            ("analyze", "a.wav", "--json", "a.wav"),
            ("analyze", "--html", "a.wav", "b.wav"),
            ("from-transcript", "--input", "a.wav", "--out", "a.wav", "--force"),
            ("import-calls", "--input", ".", "--out", "a.wav", "--force"),
        ],
    )
    def test_no_output_replaces_a_recording(self, cli, write_call, arguments):
        shutil.copy(write_call("a.wav", 0.5), "b.wav")

        result = cli(*arguments)

        assert result.exit_code == 2
        assert "Use a different output path" in result.stderr
        assert Path("a.wav").read_bytes() == Path("b.wav").read_bytes()


@pytest.mark.parametrize("arguments", [("analyze",), ("from-transcript", "--preview", "--input")])
def test_missing_voice_extra_gets_the_install_command(cli, monkeypatch, arguments):
    monkeypatch.setattr("voicetestops.utils.dependencies.find_spec", lambda name: None)
    Path("call.wav").write_bytes(b"")

    result = cli(*arguments, "call.wav")

    assert result.exit_code == 2
    assert "pip install" in result.stderr


def write_report(*scenarios):
    items = [
        {"id": scenario_id, "passed": status == "passed", "status": status, "call": {}, "turns": turns}
        for scenario_id, status, turns in scenarios
    ]
    Path("stored.json").write_text(json.dumps({"suiteName": "Suite", "scenarios": items}))
    return "stored.json"


def test_draft_from_a_report_takes_the_failed_scenario_and_repeats_its_barge_in(cli):
    interrupted = {"user": "What do you offer?", "assistant": "Many things.", "audio": {"durationMs": 5000}}
    barge_in = {"user": "Wait.", "assistant": "Yes?", "voiceMetrics": {"bargeInStopMs": 3800}}
    silence = {"user": "[silent for 9000 ms]", "assistant": "Hello?", "latencyMs": 6000}
    path = write_report(
        ("fine", "passed", [interrupted]), ("rude", "failed", [interrupted, barge_in, silence])
    )

    default, selected, unknown = (
        cli("from-transcript", "--input", path, "--print-json", *flags)
        for flags in ((), ("--scenario", "fine"), ("--scenario", "rood"))
    )

    turns = json.loads(default.stdout)["scenarios"][0]["turns"]
    assert [turn.get("interruptAfterMs") or turn.get("silenceMs") for turn in turns] == [None, 1200, 9000]
    assert [check["value"] for check in turns[2]["expect"] if "value" in check] == [25_000]
    assert len(json.loads(selected.stdout)["scenarios"][0]["turns"]) == 1
    assert unknown.exit_code == 2
    assert "rude" in unknown.stderr


@pytest.mark.parametrize(
    ("transcribed", "scripted", "expected_exit_code"),
    [
        ("How much is a cleaving?", {"user": "How much [pause 900ms] is a cleaning?"}, 0),
        ("[silent for 5800 ms]", {"silenceMs": 9000}, 0),
        ("[keys 1]", {"dtmf": "2"}, 2),
        ("I do not want a cleaning.", {"user": "I do want a cleaning."}, 2),
        ("A table for 4 people.", {"user": "A table for 5 people."}, 2),
    ],
)
def test_replay_allows_for_misrecognition_but_not_another_meaning(
    cli, suite, transcribed, scripted, expected_exit_code
):
    path = write_report(("call", "passed", [{"user": transcribed, "assistant": "Sure.", "latencyMs": 900}]))

    result = cli(
        "run",
        suite([scripted | {"expect": [{"type": "max_latency_ms", "value": 1000}]}]),
        "--transcript",
        path,
    )

    assert result.exit_code == expected_exit_code, result.stdout


def test_replay_cannot_pass_a_check_on_the_hang_up(cli, suite):
    path = write_report(("call", "passed", [{"user": "Bye.", "assistant": "Goodbye."}]))

    result = cli("run", suite([{"user": "Bye.", "expect": [{"type": "call_ended"}]}]), "--transcript", path)

    assert result.exit_code == 2
    assert "does not show how the call ended" in result.stdout
