"""Transcribes a call's received audio a clip at a time, while the agent goes on speaking.

A clip is the speech up to a pause: a segment of the VAD, or a part of a long one.
"""

import asyncio
import re
from collections.abc import Coroutine, Hashable, Sequence
from dataclasses import replace

from voicetestops.audio.vad import Segment
from voicetestops.call.call import Call
from voicetestops.call.recording import SampleRange, list_speech_ranges
from voicetestops.core.asr import FallbackRequest, FallbackResult
from voicetestops.core.conversation import TranscribedClip
from voicetestops.speech.asr.base import SpeechRecognizer, Transcription, run_fallback_pass
from voicetestops.text.tokenizer import tokenize_speech

#: A segment is cut at a short pause only with this much speech before it and after it. Less is misheard.
_MIN_CLIP_S = 1.5
_MIN_REMAINDER_S = 0.6
#: The part of a short pause that belongs to the clip before it.
_CUT_OFFSET_S = 0.1
#: Words that continue a number, as in "a hundred ... and two" or "at three ... o'clock".
_NUMBER_CONTINUATION = re.compile(
    r"\W*(?:(?:and|point|oh)\W+)?(?:\d|(?:hundred|thousand|dollars?|cents?|percent|o'clock|[ap]\.?m)\b)", re.I
)


class CallTranscriber:
    """Starts transcriptions as tasks, so that the call can be polled while they run.

    Word times are estimates, in seconds from the start of the recording.
    """

    def __init__(self, call: Call, recognizers: Sequence[SpeechRecognizer], language: str) -> None:
        """`recognizers` has the first ASR pass and then the fallback passes."""
        self._call = call
        self._recognizers = recognizers
        self._language = language
        self._clips: list[Segment] = []
        #: By the clips that each transcribes as one piece of audio.
        self._clip_passes: dict[tuple[Segment, ...], asyncio.Task[Transcription]] = {}
        self._first_passes: dict[tuple[Segment, ...], asyncio.Task[Transcription]] = {}
        #: By the arguments of `start_fallback_pass`.
        self._fallback_passes: dict[Hashable, asyncio.Task[FallbackResult]] = {}

    @property
    def fallback_pass_count(self) -> int:
        """The number of passes after the first."""
        return len(self._recognizers[1:])

    def submit_segment(self, segment: Segment) -> asyncio.Task[Transcription]:
        """Returns `start_first_pass` of one segment, which may be the speech in progress up to a pause."""
        return self.start_first_pass((segment,))

    def start_first_pass(self, segments: tuple[Segment, ...]) -> asyncio.Task[Transcription]:
        """Returns the pending transcript of `segments`. Only the speech that is new is transcribed.

        A pending task for a part of `segments` may be superseded, and is then cancelled.
        """
        if segments not in self._first_passes or self._first_passes[segments].cancelled():
            # A short clip is not enough to detect its language.
            if self._recognizers[0].capabilities.is_incremental and self._language != "auto":
                clips = [clip for segment in segments for clip in self._cut_into_clips(segment)]
                parts = [self._start_clip_pass((clip,)) for clip in clips]
                self._first_passes[segments] = _start_task(self._join_parts(clips, parts))
            else:
                self._first_passes[segments] = self._start_clip_pass(segments)
        return self._first_passes[segments]

    def start_fallback_pass(
        self, ranges: tuple[SampleRange, ...], request: FallbackRequest
    ) -> asyncio.Task[FallbackResult]:
        """Returns the pending result of `request` on those samples."""
        key = (ranges, request)
        if key not in self._fallback_passes:
            recognizer = self._recognizers[request.recognizer_index]
            audio = self._call.extract_ranges(ranges)
            self._fallback_passes[key] = _start_task(
                run_fallback_pass(recognizer, audio, self._language, request)
            )
        return self._fallback_passes[key]

    def _cut_into_clips(self, segment: Segment) -> list[Segment]:
        """Returns the clips of `segment`: those from its earlier pauses, and one for any speech since."""
        rate = self._call.received.rate
        clips = [clip for clip in self._clips if clip.start < segment.end and segment.start < clip.end]
        start = segment.start
        if clips:
            last_clip = clips[-1]
            if segment.end <= last_clip.end:
                return clips
            start = last_clip.end + round(_CUT_OFFSET_S * rate)
            is_too_short = last_clip.end - last_clip.start < _MIN_CLIP_S * rate
            if is_too_short or segment.end - start < _MIN_REMAINDER_S * rate:
                start = last_clip.start
                self._clips.remove(clips.pop())
        self._clips.append(Segment(start, segment.end))
        return [*clips, self._clips[-1]]

    def _start_clip_pass(self, clips: tuple[Segment, ...]) -> asyncio.Task[Transcription]:
        """Returns the pending pass on `clips` as one piece of audio, and cancels those on a part of it."""
        if clips not in self._clip_passes or self._clip_passes[clips].cancelling():
            for other_clips, task in self._clip_passes.items():
                if clips[0].start < other_clips[0].end and other_clips[-1].end <= clips[-1].end:
                    task.cancel()
            self._clip_passes[clips] = _start_task(self._transcribe_ranges(self._list_ranges(clips)))
        return self._clip_passes[clips]

    async def _join_parts(
        self, clips: Sequence[Segment], parts: Sequence[asyncio.Task[Transcription]]
    ) -> Transcription:
        """Joins the transcripts of `clips`. Clips with a number that spans them are transcribed as one."""
        # Other runs of segments share these tasks, so they must outlast a cancellation of this one.
        texts = [(await asyncio.shield(part)).text for part in parts]
        groups: list[list[Segment]] = []
        for index, clip in enumerate(clips):
            if index == 0 or not _is_number_split(texts[index - 1], texts[index]):
                groups.append([])
            groups[-1].append(clip)
        group_passes = [self._start_clip_pass(tuple(group)) for group in groups]
        transcriptions = [await asyncio.shield(group_pass) for group_pass in group_passes]
        return Transcription.from_parts(transcriptions)

    def _list_ranges(self, clips: tuple[Segment, ...]) -> list[SampleRange]:
        """Returns the samples of `clips` and their context, without any of the adjacent speech."""
        call = self._call
        start, end = clips[0].start, clips[-1].end
        all_speech = [*call.speech.segments, *self._clips]
        min_start = max((other.end for other in all_speech if other.end <= start), default=0)
        next_starts = [other.start for other in all_speech if other.start >= end]
        if (open_start := call.speech.speech_start_index) is not None and open_start >= end:
            next_starts.append(open_start)
        max_end = min(next_starts, default=len(call.received.samples))
        ranges = [
            (max(range_start, min_start), min(range_end, max_end))
            for range_start, range_end in list_speech_ranges(call.to_recording(()), clips)
        ]
        return [(first, last) for first, last in ranges if first < last] or [(start, end)]

    async def _transcribe_ranges(self, ranges: Sequence[SampleRange]) -> Transcription:
        audio = self._call.extract_ranges(ranges)
        transcription = await self._recognizers[0].transcribe(audio, self._language)
        start, end = ranges[0][0], ranges[-1][1]
        word_confidences = tuple((word.text, round(word.confidence, 2)) for word in transcription.words)
        clip = TranscribedClip(transcription.text, start, end, word_confidences)
        return replace(transcription.shift_times(start / audio.rate), clips=(clip,))


def _is_number_split(text: str, next_text: str) -> bool:
    """Returns whether `text` ends in a number that `next_text` may continue."""
    tokens, next_tokens = tokenize_speech(text).spoken_order, tokenize_speech(next_text).spoken_order
    # An amount is followed by its currency.
    if not any(token.kind == "number" for token in tokens[-2:]) or not next_tokens:
        return False
    return next_tokens[0].kind == "number" or bool(_NUMBER_CONTINUATION.match(next_text.replace("$", "")))


def _start_task[Result](work: Coroutine[object, None, Result]) -> asyncio.Task[Result]:
    task = asyncio.create_task(work)
    # A superseded task is never awaited, and asyncio would print its exception.
    task.add_done_callback(lambda finished: finished.cancelled() or finished.exception())
    return task
