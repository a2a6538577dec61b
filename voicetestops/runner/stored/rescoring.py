"""Evaluates the checks of edited suites on the stored conversations, without reaching the agent."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import batched
from typing import TYPE_CHECKING

from voicetestops.checks.base import CheckDependencies
from voicetestops.checks.bounded_search import BoundedSearch
from voicetestops.checks.judges.base import ConversationRequest, JudgeRequest
from voicetestops.checks.judges.factory import open_judge
from voicetestops.core.asr import FallbackRequest, FallbackResult
from voicetestops.core.conversation import Conversation, ConversationTurn
from voicetestops.core.errors import ConfigurationError, InputError
from voicetestops.core.events import EventHandler, Notice, ScenarioFinished
from voicetestops.core.messages import format_message
from voicetestops.core.results import Report, ScenarioResult
from voicetestops.redaction.redactor import Redactor, create_redactor
from voicetestops.runner.evaluation import evaluate_conversation
from voicetestops.runner.judge_cache import JudgeCache
from voicetestops.runner.repeats import combine_repeats
from voicetestops.runner.reporting import build_report, redact_results
from voicetestops.runner.scoring import FindMishearing, score_conversation
from voicetestops.runner.stored.evidence import (
    find_stale_cause,
    request_rerun,
    restore_masked_verdicts,
    withdraw_unproven_verdicts,
)
from voicetestops.runner.stored.file import STORE_PATH, create_damage_error, open_store
from voicetestops.runner.stored.model import Index, RunInfo, ScenarioKey, StoredRepeat, parse_scenario
from voicetestops.runner.stored.secrets import SecretSealer
from voicetestops.settings.options import RunOptions
from voicetestops.suite.test_case import TestCase
from voicetestops.utils.dependencies import require_voice_extra

if TYPE_CHECKING:
    from voicetestops.runner.stored.audio import RecordingTranscriber

#: Only the requests to an LLM judge gain from concurrency.
_JUDGED_BATCH_SIZE = 8


@dataclass(frozen=True)
class LastRun:
    """The content of the store. A scenario is parsed only when it is rescored."""

    index: Index
    #: The run id and the line of each scenario whose conversations were stored.
    lines: dict[ScenarioKey, tuple[str, bytes]]

    @property
    def latest_run(self) -> RunInfo:
        """The run that wrote the store. Earlier ones may have left other scenarios in it."""
        return next(reversed(self.index.runs.values()))

    def list_runs(self, test_cases: Sequence[TestCase]) -> list[RunInfo]:
        """Returns the runs that the conversations of `test_cases` are from, oldest first."""
        keys = {(test_case.suite.name, test_case.scenario.id) for test_case in test_cases}
        run_ids = {run_id for key, (run_id, _) in self.lines.items() if key in keys}
        return [run for run_id, run in self.index.runs.items() if run_id in run_ids]


def load_last_run() -> LastRun:
    """Reads the store. Raises InputError if it is missing, damaged, or has no conversation."""
    with open_store() as store:
        if store is None:
            raise InputError(
                f"There is no run to rescore: {STORE_PATH} does not exist. Use run first, in this directory."
            )
        lines = {entry.key: (entry.run_id, line) for entry, line in store.iter_lines() if line.strip()}
    if not lines:
        raise InputError(
            "The last run stored no conversations. Run it again with VOICE_TESTOPS_STORE_CONVERSATIONS=true."
        )
    return LastRun(store.index, lines)


async def rescore_test_cases(
    last_run: LastRun, test_cases: Sequence[TestCase], options: RunOptions, on_event: EventHandler
) -> Report:
    """Returns the redacted report, without comparison or gate. Raises SetupError."""
    start_time = datetime.now(UTC)
    scenarios: list[ScenarioResult] = []
    async with AsyncExitStack() as stack:
        search = BoundedSearch()
        stack.push_async_callback(search.close)
        dependencies = CheckDependencies(await stack.enter_async_context(open_judge(options)), search)
        rescorer = _Rescorer(last_run, options, dependencies, on_event, stack)
        for batch in batched(test_cases, _JUDGED_BATCH_SIZE if options.judge_url else 1, strict=False):
            for result in await asyncio.gather(*map(rescorer.rescore_scenario, batch)):
                scenarios.append(result)
                on_event(ScenarioFinished(result))

    runs = last_run.list_runs(test_cases)
    known_values = {value: kind for run in runs for value, kind in run.known_values.items()}
    redact_results(test_cases, scenarios, create_redactor(options, known_values=known_values))
    return build_report(
        scenarios,
        last_run.index.agent,
        start_time,
        interrupted=any(run.interrupted for run in rescorer.unfinished_runs),
        stop_reason=next(filter(None, (run.stop_reason for run in rescorer.unfinished_runs)), None),
    )


class _Rescorer:
    def __init__(
        self,
        last_run: LastRun,
        options: RunOptions,
        dependencies: CheckDependencies,
        on_event: EventHandler,
        stack: AsyncExitStack,
    ) -> None:
        self._last_run = last_run
        self._options = options
        self._dependencies = dependencies
        self._on_event = on_event
        self._stack = stack
        secrets = options.list_secrets()
        self._mask_secrets = Redactor(secrets).redact_text
        self._sealers = {run_id: SecretSealer(secrets, run_id) for run_id in last_run.index.runs}
        #: For each conversation that a stop cut short, its run.
        self.unfinished_runs: list[RunInfo] = []

    async def rescore_scenario(self, test_case: TestCase) -> ScenarioResult:
        run_id, line = self._last_run.lines.get((test_case.suite.name, test_case.scenario.id), ("", b""))
        if not line:
            cause = format_message("rescore.not_stored", "The last run does not have this scenario.")
            return await self._build_stale_result(test_case, cause)
        run, sealer = self._last_run.index.runs[run_id], self._sealers[run_id]
        try:
            text, has_masked_secret = sealer.unseal_json(line.decode())
            stored = parse_scenario(text)
        except ValueError, RecursionError:
            raise create_damage_error() from None
        if stale_cause := find_stale_cause(test_case, stored, run, sealer):
            return await self._build_stale_result(test_case, stale_cause)

        results = []
        for repeat in stored.repeats:
            if repeat.conversation.was_interrupted:
                self.unfinished_runs.append(run)
            transcribe_fallback = partial(self._transcribe_fallback, repeat.conversation)
            scored = await score_conversation(
                test_case,
                repeat.conversation,
                self._dependencies,
                transcribe_fallback=_reject_fallback_pass if has_masked_secret else transcribe_fallback,
                find_mishearing=_create_mishearing_audit(test_case, repeat),
                delays_ms=repeat.delays_ms,
                judge_cache=self._create_judge_cache(test_case, run, repeat),
            )
            if has_masked_secret:
                restore_masked_verdicts(test_case, scored.result, repeat)
            withdraw_unproven_verdicts(
                test_case, scored.result, repeat, stored.listening if run.is_live else None
            )
            results.append(scored.result)
        return combine_repeats(test_case, results)

    async def _build_stale_result(self, test_case: TestCase, cause: str) -> ScenarioResult:
        conversation = Conversation(setup_error=request_rerun(cause))
        return (await evaluate_conversation(test_case, conversation, self._dependencies)).result

    def _create_judge_cache(
        self, test_case: TestCase, run: RunInfo, repeat: StoredRepeat
    ) -> JudgeCache | None:
        """Reuses the run's verdicts, unless another model is given. The offline judge replaces no model."""
        if self._options.judge_url:
            verdicts = repeat.judge_verdicts if self._options.judge_model == run.judge_model else {}
            return JudgeCache(self._dependencies.judge, self._mask_secrets, verdicts)
        if run.judge_model or any(check.requires_llm_judge for _, _, check in test_case.iter_checks()):
            return JudgeCache(_reject_judge_request, self._mask_secrets, repeat.judge_verdicts)
        return None

    @cached_property
    def _transcriber(self) -> RecordingTranscriber:
        require_voice_extra()
        from voicetestops.runner.stored.audio import RecordingTranscriber

        return RecordingTranscriber(self._options, lambda text: self._on_event(Notice(text)), self._stack)

    async def _transcribe_fallback(
        self, conversation: Conversation, turn: ConversationTurn, request: FallbackRequest
    ) -> FallbackResult:
        return await self._transcriber.transcribe_reply(conversation, turn, request)


def _create_mishearing_audit(test_case: TestCase, repeat: StoredRepeat) -> FindMishearing | None:
    has_fallback = any(turn.fallback_pass_count for turn in repeat.conversation.agent_turns)
    if not (test_case.scenario.caller and has_fallback):
        return None
    from voicetestops.runner.stored.mishearing import find_stored_mishearing  # Imports the callers' lexicon.

    return partial(find_stored_mishearing, test_case, repeat)


async def _reject_fallback_pass(turn: ConversationTurn, request: FallbackRequest) -> FallbackResult:
    """A new transcript would have the secret, and nothing would mask it."""
    raise InputError(
        "This check needs a fallback transcript of a call whose secret is not stored. Run the scenario again."
    )


async def _reject_judge_request(request: JudgeRequest | ConversationRequest) -> None:
    raise ConfigurationError(
        format_message(
            "rescore.judge_needed",
            "No model has judged this check on the stored conversation. Give --judge-url and --judge-model.",
        )
    )
