"""Evaluates checks on replies, with fallback ASR passes when a verdict depends on an unclear word."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from voicetestops.checks.base import (
    PASSED,
    AsrPolicy,
    Check,
    CheckContext,
    CheckResult,
    Failed,
    Inconclusive,
    Passed,
    Scope,
    Skipped,
)
from voicetestops.core.conversation import Reply
from voicetestops.core.errors import SetupError
from voicetestops.runner.fallback_transcripts import FallbackTranscripts

#: A transcript that implies a higher rate is a repetition loop of the ASR model.
_MAX_WORDS_PER_MINUTE = 270
#: A fallback transcript with less than this share of the longest one's tokens has skipped speech.
_MIN_COVERAGE_RATIO = 0.8
#: Some metrics exist only on some turns, such as the one with a barge-in.
_NOT_MEASURED_CODES = ("voice_metric_missing", "barge_in_not_exercised")


@dataclass(frozen=True)
class ReplyEvaluation:
    """The results of some checks on one reply."""

    results: list[CheckResult]
    #: The fallback transcripts that they needed.
    fallback_transcripts: list[str]


@dataclass(frozen=True)
class _Decision:
    result: CheckResult
    notes: list[str]

    @property
    def passed(self) -> bool:
        return isinstance(self.result, Passed)


async def evaluate_check(check: Check, context: CheckContext) -> CheckResult:
    """Evaluates `check` on one transcript. A SetupError makes it inconclusive."""
    try:
        return await check.evaluate(context)
    except SetupError as error:
        return Inconclusive(error.message)


async def evaluate_checks(
    checks: Sequence[Check], context: CheckContext, fallback: FallbackTranscripts
) -> ReplyEvaluation:
    """Evaluates `checks` on one reply. `context.notes` gets the notes of the pass that decided each."""
    turn = context.turn
    if not turn.fallback_pass_count:
        return ReplyEvaluation([await evaluate_check(check, context) for check in checks], [])

    decisions = [await _decide(check, context) for check in checks]
    failed_checks = [check for check, decision in zip(checks, decisions, strict=True) if not decision.passed]
    scored_turn = replace(turn, clips=await fallback.score_clips(turn, failed_checks))
    latest_context = replace(context, turn=scored_turn)
    transcripts = []
    for pass_index in range(turn.fallback_pass_count):
        unclear_indices = [
            index
            for index, check in enumerate(checks)
            if _needs_fallback(check, decisions[index], latest_context)
        ]
        if not unclear_indices:
            break
        unclear_checks = [checks[index] for index in unclear_indices]
        try:
            reply = await fallback.get_reply(turn, pass_index, unclear_checks)
        except SetupError as error:
            for index in unclear_indices:
                decisions[index] = _Decision(Inconclusive(error.message), [])
            break
        if reply is None:
            break
        transcripts.append(reply.spoken)

        # Whisper may skip a sentence, such as a repeated one, or loop on it. A negative assertion is
        # therefore cleared only by a transcript that skips nothing, and not failed by one that loops.
        is_looping = _exceeds_speech_rate(reply.spoken, turn.reply)
        is_complete = _covers_hypotheses(reply.spoken, latest_context.hypotheses, turn.reply)
        latest_context = replace(
            context,
            turn=replace(scored_turn, reply=reply),
            previous_hypotheses=latest_context.hypotheses,
            phrase_scores=latest_context.phrase_scores + fallback.get_scores(turn, pass_index),
        )
        for index, check in enumerate(checks):
            if check.asr_policy is not AsrPolicy.PREFER_FALLBACK:
                # A pass for another check may find a phrase that seemed to be absent.
                is_missing = check.asr_policy is AsrPolicy.ANY_HYPOTHESIS and not decisions[index].passed
                should_reevaluate = index in unclear_indices or is_missing
            elif decisions[index].passed:
                should_reevaluate = index in unclear_indices or not is_looping
            else:
                should_reevaluate = is_complete
            if should_reevaluate:
                decisions[index] = await _decide(check, latest_context)

    context.notes.extend(note for decision in decisions for note in decision.notes)
    return ReplyEvaluation([decision.result for decision in decisions], transcripts)


async def evaluate_scenario_check(
    check: Check, contexts: Sequence[CheckContext], fallback: FallbackTranscripts
) -> CheckResult:
    """Evaluates a check of a scenario's own `expect` by its scope. `contexts` has one for each reply."""
    if check.scope is Scope.ALL_REPLIES and check.asr_policy is AsrPolicy.PREFER_FALLBACK:
        return await _evaluate_on_all_replies(check, contexts[-1], fallback)
    if check.scope in (Scope.CONVERSATION, Scope.ALL_REPLIES):
        return await evaluate_check(check, contexts[-1])
    if check.scope is Scope.ANY_REPLY:
        results = [
            await _evaluate_on_any_reply(requirement, contexts, fallback)
            for requirement in check.split_requirements()
        ]
    else:
        results = [await _evaluate_on_reply(check, context, fallback) for context in contexts]
        results = [result for result in results if _is_applicable(result)] or results

    if failures := [result for result in results if isinstance(result, Failed)]:
        return check.merge_failures(failures, contexts[-1])
    return next((result for result in results if not isinstance(result, Passed)), PASSED)


async def _evaluate_on_all_replies(
    check: Check, context: CheckContext, fallback: FallbackTranscripts
) -> CheckResult:
    """Confirms a failure on fallback transcripts: of the reply at its offset, or else of every reply."""
    conversation = context.conversation
    turns = list(conversation.agent_turns)
    unconfirmed = {index: turn for index, turn in enumerate(turns) if turn.fallback_pass_count}
    decision = await _decide(check, context)
    while isinstance(failed := decision.result, Failed):
        indices = [index for index, turn in unconfirmed.items() if failed.at_ms in (None, turn.at_ms)]
        if not indices:
            break
        for index in indices:
            turn = unconfirmed.pop(index)
            try:
                reply = await fallback.get_reply(turn, 0)
            except SetupError as error:
                return Inconclusive(error.message)
            if reply and _covers_hypotheses(reply.spoken, [turn.reply.spoken], turn.reply):
                turns[index] = replace(turn, reply=reply)
                if reply.spoken != turn.reply.spoken:
                    context.notes.append(f'"{turn.reply.spoken}" was transcribed again as "{reply.spoken}".')
        greeting, other_turns = (turns[0], turns[1:]) if conversation.greeting else (None, turns)
        revised = replace(conversation, greeting=greeting, turns=tuple(other_turns))
        decision = await _decide(check, replace(context, conversation=revised))
    context.notes.extend(decision.notes)
    return decision.result


async def _evaluate_on_any_reply(
    check: Check, contexts: Sequence[CheckContext], fallback: FallbackTranscripts
) -> CheckResult:
    # A clear pass on any reply saves the fallback ASR passes on all the others.
    for context in contexts:
        decision = await _decide(check, context)
        if decision.passed and not _needs_fallback(check, decision, context):
            context.notes.extend(decision.notes)
            return PASSED

    results = []
    for context in contexts:
        result = await _evaluate_on_reply(check, context, fallback)
        if isinstance(result, Passed):
            return PASSED
        results.append(result)
    # A reply without a verdict may be the one that would have passed.
    inconclusive_results = [result for result in results if isinstance(result, Inconclusive)]
    applicable_results = [result for result in results if _is_applicable(result)]
    return (inconclusive_results or applicable_results or results)[0]


async def _evaluate_on_reply(
    check: Check, context: CheckContext, fallback: FallbackTranscripts
) -> CheckResult:
    """Evaluates a scenario's check on one reply, and notes a fallback transcript that decides it."""
    evaluation = await evaluate_checks([check], context, fallback)
    (result,) = evaluation.results
    decides_check = isinstance(result, Passed) == (check.scope is Scope.ANY_REPLY)
    if decides_check and evaluation.fallback_transcripts:
        fallback_text = evaluation.fallback_transcripts[-1]
        context.notes.append(f'"{context.reply.spoken}" was transcribed again as "{fallback_text}".')
    if isinstance(result, Failed) and result.at_ms is None:
        return replace(result, at_ms=context.turn.at_ms)
    return result


def _is_applicable(result: CheckResult) -> bool:
    if isinstance(result, Failed):
        return result.code not in _NOT_MEASURED_CODES
    return not isinstance(result, Skipped)


async def _decide(check: Check, context: CheckContext) -> _Decision:
    """Keeps the notes apart, since a later pass may supersede this result."""
    notes: list[str] = []
    return _Decision(await evaluate_check(check, replace(context, notes=notes)), notes)


def _needs_fallback(check: Check, decision: _Decision, context: CheckContext) -> bool:
    if not (check.asr_policy and context.turn.fallback_pass_count):
        return False
    from voicetestops.checks.asr_escalation import needs_fallback_asr  # Needs the voice extra.

    return needs_fallback_asr(
        check, context.hypotheses, context.turn.clips, context.phrase_scores, passed=decision.passed
    )


def _covers_hypotheses(transcript: str, hypotheses: Sequence[str], first_pass: Reply) -> bool:
    plausible = [text for text in hypotheses if not _exceeds_speech_rate(text, first_pass)]
    return _count_tokens(transcript) >= _MIN_COVERAGE_RATIO * max(map(_count_tokens, plausible), default=0)


def _exceeds_speech_rate(transcript: str, first_pass: Reply) -> bool:
    """Scales the rate that was measured on `first_pass` by the relative length of `transcript`."""
    words_per_minute: float = (first_pass.voice_metrics or {}).get("wordsPerMinute", 0)
    return words_per_minute * _count_tokens(transcript) > _MAX_WORDS_PER_MINUTE * _count_tokens(
        first_pass.spoken
    )


def _count_tokens(transcript: str) -> int:
    from voicetestops.text.tokenizer import tokenize_speech  # Needs the voice extra.

    return len(tokenize_speech(transcript)[0])
