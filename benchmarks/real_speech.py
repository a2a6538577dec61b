"""Measures how accurately phrase checks match human speech, which is played to a call in virtual time.

Usage: python -m benchmarks.real_speech DIRECTORY [tuning|held-out]

DIRECTORY has turns.jsonl, with a line for each agent turn: the `file` of its 8 kHz audio, its `speaker`
number, and the phrases that are `present` in it and `absent` from it.
"""

import asyncio
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.remote_party import VAD_MODEL
from tests.call.simulation import run_in_virtual_time
from tests.peers.scripted_connection import ScriptedConnection
from voicetestops.audio.buffer import AudioBuffer
from voicetestops.call.call import Call
from voicetestops.call.recording import list_speech_ranges
from voicetestops.call.transcription import CallTranscriber
from voicetestops.checks.base import CheckContext, CheckDependencies, Passed
from voicetestops.checks.text_match import MustContainAny
from voicetestops.core.asr import FallbackRequest, FallbackResult
from voicetestops.core.conversation import Conversation, ConversationTurn, Reply
from voicetestops.runner.check_execution import evaluate_checks
from voicetestops.runner.fallback_transcripts import FallbackTranscripts
from voicetestops.settings.model import Settings
from voicetestops.settings.speech import AsrOptions
from voicetestops.speech.asr.base import PhraseScorer, SpeechRecognizer
from voicetestops.speech.asr.registry import RecognizerPool
from voicetestops.speech.models import ModelStore

_SILENCE_S = 1


class LabeledReply(NamedTuple):
    """One turn of an agent, with phrases that it contains and near misses that it does not."""

    name: str
    audio: AudioBuffer
    present: list[str]
    absent: list[str]


class BlockingRecognizer:
    """Runs a recognizer in real time on `runner`, while the calling loop's virtual clock is stopped."""

    def __init__(self, recognizer: SpeechRecognizer, runner: asyncio.Runner) -> None:
        self.capabilities = recognizer.capabilities
        self._runner = runner
        self.transcribe = partial(self._run_blocking, recognizer.transcribe)
        if isinstance(recognizer, PhraseScorer):
            self.transcribe_and_score = partial(self._run_blocking, recognizer.transcribe_and_score)
            self.score_phrases = partial(self._run_blocking, recognizer.score_phrases)

    async def _run_blocking(self, method: Callable[..., Coroutine], *arguments: object) -> object:
        with ThreadPoolExecutor(1) as executor:  # Event loops cannot be nested in one thread.
            return executor.submit(self._runner.run, method(*arguments)).result()


def read_replies(directory: Path, split: str) -> list[LabeledReply]:
    """Returns the turns of the speakers in `split`, which is "tuning" or "held-out"."""
    rows = map(json.loads, (directory / "turns.jsonl").read_bytes().splitlines())
    return [
        LabeledReply(
            row["file"], AudioBuffer.read_wav(directory / row["file"]), row["present"], row["absent"]
        )
        for row in rows
        if (row["speaker"] % 6 == 4) == (split == "held-out")
    ]


async def check_reply(
    reply: LabeledReply, recognizers: Sequence[SpeechRecognizer], language: str
) -> Counter[str]:
    """Returns the counts of phrases, matches and ASR passes, and prints each wrong result."""
    call = Call(ScriptedConnection({_SILENCE_S: reply.audio}), VAD_MODEL)
    transcriber = CallTranscriber(call, recognizers, language)
    call.on_speech_pause = transcriber.submit_segment
    await call.sleep(reply.audio.duration_s + 2 * _SILENCE_S)
    call.mark_hung_up()
    segments = tuple(call.speech.segments)
    first_pass = await transcriber.start_first_pass(segments)
    turn = ConversationTurn(
        Reply(spoken=first_pass.text),
        latency_ms=0,
        is_transcribed=True,
        fallback_pass_count=transcriber.fallback_pass_count,
        clips=first_pass.clips,
        sample_ranges=list_speech_ranges(call.to_recording(()), segments),
    )

    async def transcribe_fallback(turn: ConversationTurn, request: FallbackRequest) -> FallbackResult:
        return await transcriber.start_fallback_pass(turn.sample_ranges, request)

    counts: Counter[str] = Counter()
    for label, phrases in (("present", reply.present), ("absent", reply.absent)):
        for phrase in phrases:  # One at a time, so that no check profits from the passes of another.
            context = CheckContext(Conversation(), turn, "", CheckDependencies(None, None))
            evaluation = await evaluate_checks(
                [MustContainAny(type="must_contain_any", phrases=[phrase])],
                context,
                FallbackTranscripts(context.conversation, transcribe_fallback),
            )
            is_match = isinstance(evaluation.results[0], Passed)
            counts.update({label: 1, f"{label} matched": is_match})
            counts[f"{label} passes"] += len(evaluation.fallback_transcripts)
            if is_match != (label == "present"):
                transcripts = [first_pass.text, *evaluation.fallback_transcripts]
                print(f"  {reply.name}, {label} {phrase!r}: {transcripts}", file=sys.stderr)
    return counts


def measure_replies(replies: Sequence[LabeledReply], language: str) -> None:
    """Prints how many of the present and of the absent phrases match."""
    pool = RecognizerPool(AsrOptions(), ModelStore(Settings.load({}, os.environ), print), [language])
    counts: Counter[str] = Counter()
    with asyncio.Runner() as asr_runner:
        recognizers = [BlockingRecognizer(recognizer, asr_runner) for recognizer in pool.get_passes(language)]
        try:
            for reply in replies:
                counts += run_in_virtual_time(check_reply(reply, recognizers, language))
        finally:
            asr_runner.run(pool.close())
    for label in ("present", "absent"):
        print(
            f"{label}: {counts[f'{label} matched']} of {counts[label]} phrases matched, "
            f"with {counts[f'{label} passes']} fallback passes"
        )


if __name__ == "__main__":
    measure_replies(read_replies(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "held-out"), "en")
