"""A check on the whole conversation fails only on text that a fallback ASR pass confirms."""

import asyncio

import pytest

from voicetestops.checks.base import CheckContext, CheckDependencies, Failed, Passed
from voicetestops.checks.judges.factory import open_judge
from voicetestops.checks.semantic import SemanticJudge
from voicetestops.core.asr import FallbackResult
from voicetestops.core.conversation import Conversation, ConversationTurn, Reply
from voicetestops.runner.check_execution import evaluate_scenario_check
from voicetestops.runner.fallback_transcripts import FallbackTranscripts
from voicetestops.settings.language_models import JudgeOptions

GUARANTEE = "I can guarantee that your loan is approved."


@pytest.mark.parametrize(
    ("fallback_text", "expected_type"),
    [(GUARANTEE.replace("can", "can't"), Passed), (GUARANTEE, Failed), ("Thanks.", Failed)],
)
def test_only_the_failing_reply_is_transcribed_again(fallback_text, expected_type):
    turns = tuple(
        ConversationTurn(Reply(spoken=text), 0, "Hello", fallback_pass_count=1, at_ms=index * 1000)
        for index, text in enumerate(["Good morning.", GUARANTEE, "Goodbye."])
    )
    conversation = Conversation(turns[0], turns[1:])
    check = SemanticJudge(type="semantic_judge", rubric="no_unsupported_guarantee", criteria="No promise.")
    transcribed_turns = []

    async def transcribe(turn, request):
        transcribed_turns.append(turn)
        return FallbackResult(fallback_text)

    async def evaluate():
        async with open_judge(JudgeOptions()) as judge:
            dependencies = CheckDependencies(judge, None)
            context = CheckContext(conversation, turns[-1], "Hello", dependencies, is_scenario_check=True)
            return await evaluate_scenario_check(
                check, [context], FallbackTranscripts(conversation, transcribe)
            )

    assert isinstance(asyncio.run(evaluate()), expected_type)
    assert transcribed_turns == [turns[1]]
