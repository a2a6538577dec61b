"""Runs the fallback ASR passes that checks request, and keeps their results for other checks and runs."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, repeat

from voicetestops.checks.base import Check
from voicetestops.core.asr import FallbackRequest, FallbackResult, PhraseScore
from voicetestops.core.conversation import Conversation, ConversationTurn, Reply, TranscribedClip
from voicetestops.core.errors import InputError, RunInterruptedError, SetupError

#: Runs a request on the `sample_ranges` of a turn.
type TranscribeFallback = Callable[[ConversationTurn, FallbackRequest], Awaitable[FallbackResult]]
#: The start and the exclusive end of some of a turn's `clips`.
type ClipRange = tuple[int, int]


@dataclass(frozen=True)
class _FallbackTranscript:
    #: The whole reply, with the first pass's text outside `clip_range`. Empty if the pass found no words.
    text: str
    clip_range: ClipRange
    scores: tuple[PhraseScore, ...]

    def covers(self, clip_range: ClipRange, phrases: Collection[str]) -> bool:
        """A pass without any score is not repeated for one, since its engine may have none."""
        scored_phrases = {score.phrase for score in self.scores}
        return clip_range == self.clip_range and (not scored_phrases or scored_phrases.issuperset(phrases))


class FallbackTranscripts:
    """The fallback transcripts of one conversation: the stored ones, and those that checks request."""

    def __init__(
        self,
        conversation: Conversation,
        transcribe: TranscribeFallback | None = None,
        scenario_checks: Sequence[Check] = (),
    ) -> None:
        """Every pass scores the phrases of `scenario_checks`, so that none of those has to repeat it."""
        self._scenario_checks = scenario_checks
        self._conversation = conversation
        self._transcribe = transcribe
        #: By `id` of the turn, since turns are not hashable.
        self._transcripts: dict[int, list[_FallbackTranscript]] = {}
        #: The same for the turns whose clips have been scored.
        self._clips: dict[int, tuple[TranscribedClip, ...]] = {}

    async def score_clips(
        self, turn: ConversationTurn, checks: Sequence[Check]
    ) -> tuple[TranscribedClip, ...]:
        """Returns the turn's clips, with the first model's scores of the phrases that `checks` lack.

        A score costs a fraction of a fallback pass, and usually shows that none is needed.
        """
        from voicetestops.checks.asr_escalation import list_unscored_phrases  # Needs the voice extra.

        clips = list(self._get_clips(turn))
        with suppress(SetupError, RunInterruptedError):  # A stored fallback transcript may still decide.
            for index, clip in enumerate(clips):
                if phrases := list_unscored_phrases(checks, clip):
                    result = await self._run_request(
                        turn, (index, index + 1), FallbackRequest(0, phrases, clip.text)
                    )
                    log_ratios = tuple((score.phrase, score.log_ratio) for score in result.phrase_scores)
                    clips[index] = replace(clip, phrase_log_ratios=clip.phrase_log_ratios + log_ratios)
        self._clips[id(turn)] = tuple(clips)
        return tuple(clips)

    async def get_reply(
        self, turn: ConversationTurn, pass_index: int, checks: Sequence[Check] = ()
    ) -> Reply | None:
        """Returns the reply as that pass transcribes it, or None if it finds no words. Raises SetupError.

        With `checks`, the pass may keep the first pass's text for the clips that cannot change their results.
        """
        # Needs the voice extra.
        from voicetestops.checks.asr_escalation import list_scored_phrases, list_uncertain_clips

        clip_indices = {index for check in checks for index in list_uncertain_clips(check, turn.clips)}
        phrases = list_scored_phrases([*checks, *self._scenario_checks])
        transcripts = self._transcripts.setdefault(id(turn), _list_stored_transcripts(turn))
        start, end = min(clip_indices, default=0), max(clip_indices, default=len(turn.clips) - 1) + 1
        known = transcripts[pass_index] if pass_index < len(transcripts) else None
        if known:
            start, end = min(start, known.clip_range[0]), max(end, known.clip_range[1])
        if not (known and known.covers((start, end), phrases)):
            if known:
                phrases = list(dict.fromkeys([*phrases, *(score.phrase for score in known.scores)]))
            try:
                transcript = await self._transcribe_clips(turn, pass_index, (start, end), phrases)
            except RunInterruptedError:
                return None
            transcripts[pass_index : pass_index + 1] = [transcript]
        text = transcripts[pass_index].text
        if not text:
            return None
        from voicetestops.transcripts.lead import infer_lead  # Slow to import, and only calls need it.

        summary = infer_lead([*self._list_earlier_transcripts(turn), text])
        return turn.reply.model_copy(update={"spoken": text, "summary": summary})

    def get_scores(self, turn: ConversationTurn, pass_index: int) -> tuple[PhraseScore, ...]:
        """Returns the phrase scores of a pass for which `get_reply` has returned a reply."""
        return self._transcripts[id(turn)][pass_index].scores

    def to_conversation(self) -> Conversation:
        """Returns the conversation with every transcript so far, so that it can be evaluated without ASR."""
        conversation = self._conversation
        if not (self._transcripts or self._clips):
            return conversation
        greeting = self._add_transcripts(conversation.greeting) if conversation.greeting else None
        return replace(
            conversation, greeting=greeting, turns=tuple(map(self._add_transcripts, conversation.turns))
        )

    def _get_clips(self, turn: ConversationTurn) -> tuple[TranscribedClip, ...]:
        return self._clips.get(id(turn), turn.clips)

    async def _transcribe_clips(
        self, turn: ConversationTurn, pass_index: int, clip_range: ClipRange, phrases: Sequence[str]
    ) -> _FallbackTranscript:
        start, end = clip_range
        result = await self._run_request(turn, clip_range, FallbackRequest(1 + pass_index, tuple(phrases)))
        texts = [clip.text for clip in turn.clips]
        texts[start:end] = [result.text]
        return _FallbackTranscript(" ".join(filter(None, texts)), clip_range, result.phrase_scores)

    async def _run_request(
        self, turn: ConversationTurn, clip_range: ClipRange, request: FallbackRequest
    ) -> FallbackResult:
        if self._transcribe is None:
            raise InputError("This check needs a fallback transcript that the stored conversation lacks.")
        start, end = clip_range
        if clip_range == (0, len(turn.clips)):
            return await self._transcribe(turn, request)
        min_index = turn.clips[start].start if start else 0
        max_index = turn.clips[end - 1].end if end < len(turn.clips) else turn.sample_ranges[-1][1]
        sample_ranges = tuple(
            (max(first, min_index), min(last, max_index))
            for first, last in turn.sample_ranges
            if first < max_index and min_index < last
        )
        return await self._transcribe(replace(turn, sample_ranges=sample_ranges), request)

    def _add_transcripts(self, turn: ConversationTurn) -> ConversationTurn:
        transcripts = self._transcripts.get(id(turn))
        turn = replace(turn, clips=self._get_clips(turn))
        if transcripts is None:
            return turn
        return replace(
            turn,
            fallback_transcripts=tuple(transcript.text for transcript in transcripts),
            fallback_clip_ranges=tuple(transcript.clip_range for transcript in transcripts),
            fallback_scores=tuple(transcript.scores for transcript in transcripts),
        )

    def _list_earlier_transcripts(self, turn: ConversationTurn) -> list[str]:
        transcripts = []
        for earlier_turn in (self._conversation.greeting, *self._conversation.turns):
            if earlier_turn is turn:
                break
            if earlier_turn and earlier_turn.summary_inferred:
                transcripts.append(earlier_turn.reply.spoken)
        return transcripts


def _list_stored_transcripts(turn: ConversationTurn) -> list[_FallbackTranscript]:
    clip_ranges = chain(turn.fallback_clip_ranges, repeat((0, len(turn.clips))))
    scores = chain(turn.fallback_scores, repeat(()))
    return list(map(_FallbackTranscript, turn.fallback_transcripts, clip_ranges, scores, strict=False))
