"""`rescore`, --last-failed and the stored run, through the command's own parser in this process."""

import asyncio
import json
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.checks.judges.test_llm import make_completion, make_verdict_json
from tests.peers.command import expect_phrases, forbid_pattern, make_check, make_turn, read_json_report
from tests.peers.http_agent import HttpAgent
from tests.peers.state_server import StateServer
from voicetestops.agents.base import Agent, AgentSession
from voicetestops.audio.buffer import write_wav
from voicetestops.cli.last_run import CI_SERVICE_VARIABLES
from voicetestops.cli.main import commands
from voicetestops.core.asr import FallbackResult
from voicetestops.core.conversation import CallEnding, CallRecord, Capability, ConversationTurn, Reply
from voicetestops.core.errors import InputError, SetupError
from voicetestops.core.results import AgentIdentity
from voicetestops.runner.stored.file import STORE_PATH, create_spool, open_store, replace_store
from voicetestops.speech.asr.base import Transcription

PASSING_TURNS = [make_turn("Hello", expect_phrases("Hello"))]
FAILING_TURNS = [make_turn("Hello", expect_phrases("Goodbye"))]
API_KEY = "k3y-0f-the-agent-123456789"


@pytest.fixture
def invoke(tmp_path, monkeypatch, capsys):
    """A function that runs a command in `tmp_path`, and returns its exit code, output and report."""
    monkeypatch.chdir(tmp_path)
    for name in CI_SERVICE_VARIABLES:
        monkeypatch.delenv(name, raising=False)

    def invoke_command(*arguments):
        exit_code = commands.main(list(map(str, arguments)), standalone_mode=False)
        report = read_json_report(tmp_path)
        statuses = {scenario["id"]: scenario["status"] for scenario in report["scenarios"]}
        return SimpleNamespace(
            exit_code=exit_code, stdout=capsys.readouterr().out, report=report, statuses=statuses
        )

    return invoke_command


@pytest.fixture
def run(invoke, http_agent):
    return lambda *arguments: invoke("run", "--endpoint", http_agent.url, *arguments)


def assert_same_results(first, second):
    assert first.exit_code == second.exit_code
    for key in ("scenarios", "summary", "gate", "agent"):
        assert first.report[key] == second.report[key]


def test_unedited_suite_gives_the_same_report_without_a_request(run, invoke, suite, http_agent):
    def respond(request):
        text = request.body["customerText"]
        if text == "Crash":
            return 500, b"Traceback"
        tools = [{"name": "lookup"}, {"name": "book", "arguments": None}]
        return {
            "spoken": f"{text} What is your name?",
            "tools": tools,
            "voiceMetrics": {"silenceMs": float("nan")},
        }

    http_agent.respond = respond
    caller = {"opening": "Hi.", "facts": {"name": "Dana Whitfield"}, "maxTurns": 2}
    path = suite(
        [make_turn("I am at 202-555-0142.", make_check("voice_metric_max", metric="silenceMs", value=5))],
        [*FAILING_TURNS, make_turn("Crash"), make_turn("Unreached")],
        {"caller": caller, "expect": [make_check("tool_called", name="book")]},
    )
    live = run(path, "--repeat", 2)
    request_count = len(http_agent.requests)

    rescored = invoke("rescore")

    assert_same_results(live, rescored)
    assert "202-555-0142" not in json.dumps(rescored.report)
    assert len(http_agent.requests) == request_count


def test_edited_checks_go_through_selection_baseline_and_gate(run, invoke, suite):
    run(suite(PASSING_TURNS, FAILING_TURNS))
    Path(".voice-testops/report.json").rename("baseline.json")

    path = suite(
        {"turns": [make_turn("Hello", forbid_pattern("Hel+o"))], "title": "New"},
        {"turns": FAILING_TURNS, "tags": ["old"]},
    )
    gate_flags = ("--baseline", "baseline.json", "--fail-on-new")
    everything = invoke("rescore", path, *gate_flags)
    tagged = invoke("rescore", "--suite", path, "--tag", "old", *gate_flags)

    assert everything.exit_code == 1
    assert [change["scenario"] for change in everything.report["comparison"]["new"]] == ["s1"]
    assert (tagged.exit_code, tagged.statuses, tagged.report["partial"]) == (0, {"s2": "failed"}, True)


@pytest.mark.parametrize(
    ("edit", "expected_text"),
    [
        ({"turns": [make_turn("Hello!", expect_phrases("Hello"))]}, "(turns)"),
        ({"turns": PASSING_TURNS * 2}, "(turns)"),
        ({"metadata": {"plan": "gold"}}, "(metadata)"),
        ({"caller": {"facts": {"day": "Friday"}}}, "(caller, language)"),
        ({"limits": {"endOfReplyMs": 500}}, "(limits)"),
        ({"id": "renamed"}, "does not have this scenario"),
        ({"expect": [make_check("call_ended")]}, "needs a phone line"),
    ],
)
def test_scenario_that_the_stored_conversation_cannot_prove_is_an_error(
    run, invoke, suite, edit, expected_text
):
    run(suite(PASSING_TURNS, PASSING_TURNS))

    result = invoke("rescore", suite({"turns": PASSING_TURNS} | edit, PASSING_TURNS))

    assert (result.exit_code, list(result.statuses.values())) == (2, ["error", "passed"])
    assert expected_text in result.stdout
    assert "Run it again" in result.stdout


def test_state_is_rescored_only_as_far_as_the_run_waited_for_it(invoke, suite, monkeypatch):
    monkeypatch.setenv("VOICE_TESTOPS_STATE_SETTLE_MS", "1")

    def write_suite(*checks):
        return suite(*({"turns": PASSING_TURNS, "expect": scenario_checks} for scenario_checks in checks))

    def expect_day(day):
        return [make_check("backend_state_equals", path="day", value=day)]

    with StateServer() as server:
        server.get_state = lambda _: {"day": "Friday", "tools": []}
        path = write_suite(expect_day("Friday"), [make_check("tool_not_called", name="cancel")], [])
        live = invoke("run", path, "--endpoint", server.url, "--state-url", server.state_url)

    assert_same_results(live, invoke("rescore"))
    write_suite(*[expect_day("Friday")] * 3)
    assert list(invoke("rescore").statuses.values()) == ["passed", "passed", "error"]
    write_suite(*[expect_day("Monday")] * 3)
    assert list(invoke("rescore").statuses.values()) == ["failed", "error", "error"]


def test_model_verdicts_are_reused_and_never_replaced_by_the_offline_judge(run, invoke, suite):
    def write_suite(criteria):
        check = make_check("semantic_judge", rubric="no_unsupported_guarantee", criteria=criteria)
        return suite([make_turn("Hello", check)])

    with HttpAgent() as judge:
        judge.respond = lambda request: make_completion(make_verdict_json(request, "fail"))
        judge_flags = ("--judge-url", judge.url, "--judge-model", "strict")
        live = run(write_suite("Is polite."), *judge_flags)
        assert live.exit_code == 1
        assert_same_results(live, invoke("rescore"))
        assert_same_results(live, invoke("rescore", *judge_flags))
        assert len(judge.requests) == 1

        write_suite("Is brief.")
        assert "Give --judge-url" in invoke("rescore").stdout
        assert invoke("rescore", *judge_flags).exit_code == 1
        assert len(judge.requests) == 2


def test_secrets_are_not_stored_and_keep_their_verdicts(run, invoke, suite, http_agent, monkeypatch):
    monkeypatch.setenv("STAFF_CODE", "47119")
    spoken = f"It is\n47119, four seven one one nine, and {API_KEY}."
    http_agent.respond = lambda _: {"spoken": spoken, "state": {"code": 47119, API_KEY: 1}}

    def write_suite(*new_checks):
        checks = [
            make_check("must_not_contain", phrases=["{{ code }}"]),
            forbid_pattern("k3y-"),
            make_check("must_match", pattern="agent-1"),
            *new_checks,
        ]
        return suite([make_turn("My code is {{ code }}.", *checks)], vars={"code": {"env": "STAFF_CODE"}})

    def list_codes(result):
        return sorted(failure["code"] for failure in result.report["scenarios"][0]["turns"][0]["failures"])

    live = run(write_suite(), "--api-key", API_KEY)
    Path("voice-testops.yaml").write_text("api-key: { env: UNSET_AGENT_KEY }")
    without_flag = invoke("rescore", "--no-redact")

    assert (
        list_codes(live)
        == list_codes(without_flag)
        == ["forbidden_pattern_matched", "forbidden_phrase_found"]
    )
    written_text = without_flag.stdout + "".join(
        path.read_text() for path in Path(".voice-testops").rglob("*.*")
    )
    assert not [text for text in (API_KEY, "47119", "four seven") if text in written_text]
    assert_same_results(live, invoke("rescore", "--api-key", API_KEY))
    write_suite(forbid_pattern("123456789"))
    assert "whose secret is not stored" in invoke("rescore").stdout
    monkeypatch.setenv("STAFF_CODE", "55123")
    assert invoke("rescore").statuses == {"s1": "error"}


def test_selected_run_updates_the_store_and_any_other_replaces_it(run, invoke, suite, http_agent):
    run(suite(PASSING_TURNS, PASSING_TURNS))
    path = suite(PASSING_TURNS, [make_turn("Hi", expect_phrases("Hi"))])
    run(path, "--scenario", "s2")
    merged = invoke("rescore")
    assert merged.exit_code == 0
    assert "2 runs since" in merged.stdout

    invoke("run", path, "--scenario", "s2", "--endpoint", http_agent.url + "/another-agent")
    assert invoke("rescore").statuses == {"s1": "error", "s2": "passed"}
    run(suite(PASSING_TURNS, name="Other", file_name="other.json"))
    assert invoke("rescore", path).statuses == {"s1": "error", "s2": "error"}


def test_last_failed_runs_what_did_not_pass_and_otherwise_everything(run, suite):
    path = suite(PASSING_TURNS, FAILING_TURNS, PASSING_TURNS, FAILING_TURNS)
    stopped = run(path, "--last-failed", "--fail-fast", "--concurrency", 1)
    assert "there is no earlier run" in stopped.stdout
    assert list(stopped.statuses.values()) == ["passed", "failed", "skipped", "skipped"]

    assert run(path, "--last-failed").statuses == {"s2": "failed", "s3": "passed", "s4": "failed"}
    suite(*[PASSING_TURNS] * 4)
    run(path, "--last-failed", "--scenario", "s2")
    fixed = run(path, "--last-failed")
    assert (fixed.exit_code, fixed.statuses, fixed.report["partial"]) == (0, {"s4": "passed"}, True)

    suite(FAILING_TURNS, PASSING_TURNS)
    everything = run(path, "--last-failed")
    assert everything.exit_code == 1
    assert "so all are run" in everything.stdout


def test_report_of_fail_fast_is_no_baseline_and_cannot_be_rescored_to_a_pass(run, invoke, suite):
    path = suite(FAILING_TURNS, PASSING_TURNS)
    live = run(path, "--fail-fast", "--concurrency", 1)
    assert (live.exit_code, live.report["stopReason"]) == (1, "fail_fast")
    with pytest.raises(InputError, match="--fail-fast stopped"):
        run(path, "--baseline", ".voice-testops/report.json")

    assert_same_results(live, invoke("rescore"))
    assert invoke("rescore", suite(PASSING_TURNS, PASSING_TURNS)).exit_code == 2


def test_store_is_private_and_survives_a_run_that_cannot_start(run, invoke, suite):
    STORE_PATH.parent.mkdir(mode=0o755, parents=True)
    path = suite(PASSING_TURNS)
    run(path)
    with pytest.raises(SetupError):
        run(path, "--scenario", "unknown")

    assert [stat.S_IMODE(item.stat().st_mode) for item in (STORE_PATH.parent, STORE_PATH)] == [0o700, 0o600]
    assert list(STORE_PATH.parent.iterdir()) == [STORE_PATH]
    assert invoke("rescore").exit_code == 0


@pytest.mark.parametrize("link", [STORE_PATH.parent, STORE_PATH.parent.parent])
def test_linked_directory_is_not_followed_and_changes_no_verdict(run, invoke, suite, tmp_path, link):
    (tmp_path / "shared").mkdir()
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(tmp_path / "shared")

    result = run(suite(PASSING_TURNS))

    assert result.exit_code == 0
    assert f"{link} is a symbolic link" in result.stdout
    assert not list((tmp_path / "shared").rglob("conversations.*"))
    with pytest.raises(InputError, match="symbolic link"):
        invoke("rescore")


def test_linked_file_is_replaced_and_its_target_is_kept(run, suite, tmp_path):
    STORE_PATH.parent.mkdir(parents=True)
    (tmp_path / "notes.txt").write_text("kept")
    STORE_PATH.symlink_to(tmp_path / "notes.txt")
    run(suite(PASSING_TURNS, PASSING_TURNS), "--scenario", "s1")
    assert ((tmp_path / "notes.txt").read_text(), STORE_PATH.is_symlink()) == ("kept", False)


def test_failed_write_removes_the_earlier_run(run, invoke, suite, monkeypatch):
    path = suite(FAILING_TURNS)
    run(path)
    monkeypatch.setattr(
        "voicetestops.runner.stored.recorder.create_spool", partial(Path("/dev/full").open, "r+b")
    )

    result = run(path)

    assert result.exit_code == 1
    assert "No space left on device" in result.stdout
    with pytest.raises(InputError, match="no run to rescore"):
        invoke("rescore")


@pytest.mark.parametrize(
    ("damage", "expected_message"),
    [
        (lambda text: "", "damaged"),
        (lambda text: "[]\n", "damaged"),
        (lambda text: text[:-20], "damaged"),
        (lambda text: text.partition("\n")[0] + "\n", "damaged"),
        (lambda text: text.replace('"spoken":"Hello"', '"spoken":"Hallo"'), "damaged"),
        (lambda text: text.replace('"formatVersion":1', '"formatVersion":2'), "format 2, which is newer"),
    ],
)
def test_unusable_store_is_explained_and_the_next_run_replaces_it(
    run, invoke, suite, damage, expected_message
):
    path = suite(PASSING_TURNS, PASSING_TURNS)
    run(path)
    STORE_PATH.write_text(damage(STORE_PATH.read_text()))

    with pytest.raises(InputError, match=expected_message):
        invoke("rescore")

    run(path, "--scenario", "s2")
    assert invoke("rescore").statuses["s2"] == "passed"


def test_ci_service_stores_only_the_statuses(run, invoke, suite, monkeypatch):
    monkeypatch.setenv("GITLAB_CI", "true")
    path = suite(PASSING_TURNS, FAILING_TURNS)
    run(path)

    assert "Hello" not in STORE_PATH.read_text()
    assert run(path, "--last-failed").statuses == {"s2": "failed"}
    with pytest.raises(InputError, match="VOICE_TESTOPS_STORE_CONVERSATIONS"):
        invoke("rescore")


def test_concurrent_updates_keep_every_scenario(run, suite):
    run(suite(PASSING_TURNS))
    with open_store() as store:
        index, ((entry, line),) = store.index, store.iter_lines()

    def add_scenario(number):
        with closing(create_spool()) as spool:
            spool.write(line)
            entries = [entry._replace(scenario_id=f"added-{number}")]
            replace_store(index.model_copy(update={"entries": entries}), spool, keeps_other_scenarios=True)

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(add_scenario, range(40)))

    with open_store() as store:
        assert len(list(store.iter_lines())) == 41
    assert list(STORE_PATH.parent.iterdir()) == [STORE_PATH]


class RecordedCallAgent(Agent):
    """Returns finished calls with `replies` as their first-pass transcripts, and a recording of two tones."""

    identity = AgentIdentity(kind="recorded", target="memory")
    capabilities = frozenset({Capability.CALL, Capability.GREETING, Capability.HANG_UP})

    def __init__(self, *replies):
        self._replies = replies
        times = np.arange(16_000) / 8000
        self.channels = np.stack([np.sin(2 * np.pi * hertz * times) for hertz in (310, 1130)], 1) * 8000
        self.channels = self.channels.astype(np.int16)
        self.channels[4000:, 0] = 0
        write_wav(Path("call.wav"), self.channels, 8000)

    def open_session(self, test_case):
        return RecordedCallSession(iter(self._replies))


class RecordedCallSession(AgentSession):
    def __init__(self, replies):
        self._replies = replies

    async def run_turn(self, action):
        fields = {"is_transcribed": True, "fallback_pass_count": 1, "sample_ranges": ((9000, 12_000),)}
        return ConversationTurn(Reply(spoken=next(self._replies, "Goodbye.")), 500, action.text, **fields)

    async def finalize_conversation(self, conversation):
        call = CallRecord(hung_up_by="caller", recording="call.wav")
        return replace(
            conversation, call=call, ending=CallEnding(2000, 1200, mid_word=False), asr_language="en"
        )

    async def transcribe_fallback(self, turn, request):
        return FallbackResult(turn.reply.spoken)


@pytest.fixture
def place_call(invoke, monkeypatch):
    """A function that runs a suite on a `RecordedCallAgent`, and returns the result and the agent."""

    def run_suite(path, *replies):
        agent = RecordedCallAgent(*replies)
        monkeypatch.setattr("voicetestops.runner.api.create_agent", lambda _: agent)
        return invoke("run", path), agent

    return run_suite


@pytest.fixture
def fallback_model(monkeypatch):
    """Stands in for the fallback model of `rescore`. It records its `clips`, and `text` is the first."""
    model = SimpleNamespace(text="", clips=[])

    async def transcribe(audio, _language):
        model.clips.append(audio.samples)
        return Transcription(model.text if len(model.clips) == 1 else "Goodbye.", 1, 0)

    model.transcribe = transcribe
    pool = SimpleNamespace(get_passes=lambda _: [None, model], close=partial(asyncio.sleep, 0))
    monkeypatch.setattr("voicetestops.runner.stored.audio.RecognizerPool", lambda *_: pool)
    return model


def test_new_phrase_gets_a_fallback_pass_on_the_recording(place_call, invoke, suite, fallback_model):
    live, agent = place_call(suite([make_turn("Hi", expect_phrases("today"))]), "We offer widening today.")
    assert_same_results(live, invoke("rescore"))
    assert not fallback_model.clips

    fallback_model.text = "We offer whitening today."
    path = suite([make_turn("Hi", expect_phrases("whitening"))])
    assert invoke("rescore", path).exit_code == 0
    assert np.array_equal(fallback_model.clips, [agent.channels[9000:12_000, 1]])

    Path("call.wav").unlink()
    without_recording = invoke("rescore", path)
    assert without_recording.exit_code == 2
    assert "recording is missing" in without_recording.stdout


@pytest.mark.parametrize(
    ("edit", "expected_text"),
    [
        ({"expect": [make_check("call_ended")]}, "hung up earlier"),
        ({"expect": [forbid_pattern("guarantee")]}, "hung up earlier"),
        ({"greeting": {"expect": [forbid_pattern("guarantee")]}}, "has no reply at a turn"),
        ({"greeting": False}, "(greeting)"),
        ({"line": {"noiseSnrDb": 10}}, "(line)"),
        ({"language": "es"}, "(language)"),
    ],
)
def test_edit_that_changes_a_call_is_an_error(place_call, invoke, suite, edit, expected_text):
    turns = [make_turn("Hi", make_check("max_latency_ms", value=1000))]
    place_call(suite(turns), "Hello.")

    result = invoke("rescore", suite({"turns": turns} | edit))

    assert result.exit_code == 2
    assert expected_text in result.stdout


@pytest.mark.parametrize(
    ("fallback_text", "expected_status"),
    [("What day would you like?", "failed"), ("What time would you like?", "error")],
)
def test_new_failure_of_a_simulated_call_is_audited_for_mishearing(
    place_call, invoke, suite, fallback_model, fallback_text, expected_status
):
    caller = {"opening": "I want to book.", "facts": {"day": "Friday", "time": "7 pm"}}
    live, _ = place_call(
        suite({"caller": caller, "expect": [make_check("max_turns", value=9)]}), "What day would you like?"
    )
    assert live.exit_code == 0

    fallback_model.text = fallback_text
    result = invoke("rescore", suite({"caller": caller, "expect": [make_check("max_turns", value=1)]}))

    assert result.statuses == {"s1": expected_status}
    assert ("it would have said" in result.stdout) == (expected_status == "error")
