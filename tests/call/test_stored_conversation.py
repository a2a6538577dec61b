"""Conversations of real calls to the demo agent: stored as JSON, and led by a caller that reacts."""

import asyncio
import os
from dataclasses import replace

import pytest

from tests.peers.command import expect_phrases, forbid_pattern, make_check, make_turn
from tests.peers.stored_conversations import store_and_load
from voicetestops.agents.base import open_agent
from voicetestops.callers.base import Caller
from voicetestops.callers.scripted import ScriptedCaller
from voicetestops.checks.base import CheckDependencies
from voicetestops.checks.bounded_search import BoundedSearch
from voicetestops.checks.judges.rule_based import judge_by_rules
from voicetestops.core.actions import CallerAction, ListenOptions
from voicetestops.runner.api import plan_run, run_suites
from voicetestops.runner.conversation_loop import StopSignal, run_conversation
from voicetestops.runner.evaluation import evaluate_conversation
from voicetestops.settings.model import Settings


@pytest.fixture
def plan_call(command, suite, tmp_path):
    def build_plan(scenario, **plan_arguments):
        flags = {
            "suite": [tmp_path / suite(scenario)],
            "sip_uri": command.start_demo_agent(),
            "media_dir": tmp_path,
        }
        return plan_run(Settings.load(flags, os.environ), **plan_arguments)

    return build_plan


async def evaluate(test_case, conversation, transcribe_fallback=None):
    search = BoundedSearch()
    try:
        dependencies = CheckDependencies(judge_by_rules, search)
        return await evaluate_conversation(test_case, conversation, dependencies, transcribe_fallback)
    finally:
        await search.close()


def test_stored_call_gives_the_same_verdicts_without_audio_or_asr(plan_call, tmp_path):
    checks = [
        expect_phrases("$80"),
        expect_phrases("free of charge"),
        forbid_pattern("guarantee"),
        make_check("voice_metric_min", metric="turnLatencyMs", value=60_000),
    ]
    plan = plan_call(
        {
            "greeting": {"expect": [make_check("no_markup_spoken")]},
            "turns": [make_turn("How much is a cleaning?", *checks)],
            "expect": [make_check("call_ended", withinMs=500)],
        }
    )
    (test_case,), agent = plan.test_cases, plan.agent
    plan.prepare()

    async def place_call():
        async with open_agent(agent):
            session = agent.open_session(test_case)
            conversation = await run_conversation(ScriptedCaller(test_case), session, StopSignal())
            # As on a full disk: fallback passes must not need the file either.
            (tmp_path / conversation.call.recording).unlink()
            return await evaluate(test_case, conversation, session.transcribe_fallback)

    live = asyncio.run(place_call())
    if live.conversation.runner_stalls:  # A concurrent test slowed this process, so there was no verdict.
        live = asyncio.run(place_call())
    stored = store_and_load(live.conversation)

    failure_codes = [failure.code for result in live.result.turn_results for failure in result.failures]
    assert failure_codes == ["expected_phrase_missing", "voice_metric_below_minimum", "call_not_ended"]
    assert stored == live.conversation
    assert asyncio.run(evaluate(test_case, stored)).result == live.result

    # The missing phrase needed a score or a fallback pass. Without either there must be no verdict.
    (turn,) = stored.turns
    unscored_clips = tuple(replace(clip, phrase_log_ratios=()) for clip in turn.clips)
    incomplete = replace(stored, turns=(replace(turn, fallback_transcripts=(), clips=unscored_clips),))
    (turn_result,) = asyncio.run(evaluate(test_case, incomplete)).result.turns
    assert "fallback transcript" in turn_result.error
    assert [failure.code for failure in turn_result.failures] == ["voice_metric_below_minimum"]


class PriceCheckingCaller(Caller):
    """Asks for a price, and says goodbye only once it has been told one."""

    def __init__(self, test_case):
        pass

    async def plan_next_turn(self, history):
        if not history.turns:
            return CallerAction("How much is a cleaning?", listen=ListenOptions(awaits_transcript=True))
        if len(history.turns) == 1 and "80" in history.turns[0].reply.spoken:
            return CallerAction("Thank you, goodbye.", listen=ListenOptions(call_end_timeout_ms=10_000))
        return None


def test_caller_reacts_to_a_transcript_during_the_call(plan_call):
    scenario = {"turns": [make_turn("Unused.")], "expect": [make_check("call_ended")]}

    report = asyncio.run(run_suites(plan_call(scenario, create_caller=PriceCheckingCaller)))

    assert [turn.user for turn in report.scenarios[0].turns] == [
        "How much is a cleaning?",
        "Thank you, goodbye.",
    ]
    assert report.gate.outcome == "passed"
