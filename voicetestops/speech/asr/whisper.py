"""Speech recognition with the embedded whisper.cpp, in worker processes."""

import asyncio
import os
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from tempfile import NamedTemporaryFile
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voicetestops.audio.buffer import SPEECH_SAMPLE_RATE, AudioBuffer
from voicetestops.core.asr import PhraseScore
from voicetestops.core.errors import DependencyError
from voicetestops.speech.asr.base import (
    FALLBACK_NICENESS,
    FIRST_PASS_NICENESS,
    RecognizerCapabilities,
    RecognizerConfig,
    Transcription,
    Word,
)
from voicetestops.speech.asr.sound_tags import strip_non_speech_tags
from voicetestops.speech.asr.spellings import list_spellings
from voicetestops.speech.asr.whisper_messages import DecodeRequest, DecodeResult
from voicetestops.speech.integrity import delete_record
from voicetestops.speech.models import WHISPER_TURBO
from voicetestops.utils.worker import Worker, WorkerExitError

_WORKER_MODULE = "voicetestops.speech.asr.whisper_process"
_MAX_THREADS_PER_WORKER = 4
_MAX_WORKERS = 8
#: One worker can take the last words of a reply while another still has the words before them.
_PRELOADED_WORKER_COUNT = 2
#: Whisper's input window is 30 s, and must end in silence.
_MAX_CHUNK_S = 26
#: For noise, Whisper may output one word such as "the" or "you", with a confidence below this.
_MIN_SINGLE_WORD_CONFIDENCE = 0.2


def is_language_supported(language: str) -> bool:
    """Returns whether `language` is "auto" or a language code that Whisper supports."""
    import _pywhispercpp as whisper_cpp  # type: ignore[import-not-found]

    language_ids = range(whisper_cpp.whisper_lang_max_id() + 1)
    return language == "auto" or language in map(whisper_cpp.whisper_lang_str, language_ids)


class WhisperRecognizer:
    """Transcribes with a ggml model in a pool of worker processes. The owner must call `close`."""

    def __init__(
        self, model_path: Path, *, is_fallback: bool = False, detects_non_speech: bool = True
    ) -> None:
        """A fallback recognizer runs at the lowest priority, so that it does not delay a first pass."""
        self.capabilities = RecognizerCapabilities(detects_non_speech=detects_non_speech)
        self._model_path = model_path
        self._niceness = FALLBACK_NICENESS if is_fallback else FIRST_PASS_NICENESS
        # Threads synchronize with each other, and slow down badly when they share cores. Processes do not.
        core_count = os.process_cpu_count() or 1
        self._thread_count = max(1, min(_MAX_THREADS_PER_WORKER, core_count // 2))
        worker_count = min(_MAX_WORKERS, core_count // self._thread_count)
        self._workers = [Worker(_WORKER_MODULE) for _ in range(worker_count)]
        # LIFO order reuses a running worker, so another process starts only for a concurrent request.
        self._idle_workers: asyncio.LifoQueue[Worker] = asyncio.LifoQueue()
        for worker in self._workers:
            self._idle_workers.put_nowait(worker)

    @classmethod
    def from_config(cls, config: RecognizerConfig) -> Self:
        """Returns a recognizer for `config.whisper_model`, which is downloaded if it is missing."""
        return cls(
            config.models.fetch_whisper_model(config.whisper_model),
            is_fallback=config.is_fallback,
            detects_non_speech=config.whisper_model != WHISPER_TURBO,
        )

    async def load(self) -> None:
        """Starts the first workers and loads the model. Raises DependencyError if that fails."""
        no_samples = np.zeros(0, np.float32)
        await asyncio.gather(*(self._decode("en", no_samples) for _ in range(_PRELOADED_WORKER_COUNT)))

    async def transcribe(self, audio: AudioBuffer, language: str) -> Transcription:
        """Returns the text of `audio`, which may have any duration. Cancelling it stops the worker too."""
        return await self.transcribe_and_score(audio, language, ())

    async def transcribe_and_score(
        self, audio: AudioBuffer, language: str, phrases: Sequence[str]
    ) -> Transcription:
        """Returns what `transcribe` does, with the scores of `phrases`."""
        parts = []
        offset_s = 0.0
        for chunk in _split_into_chunks(audio.resample(SPEECH_SAMPLE_RATE)):
            parts.append((await self._transcribe_chunk(chunk, language, phrases)).shift_times(offset_s))
            offset_s += chunk.duration_s
        return Transcription.from_parts(parts)

    async def score_phrases(
        self, audio: AudioBuffer, language: str, phrases: Sequence[str], text: str
    ) -> tuple[PhraseScore, ...]:
        """Returns the scores of `phrases` against `text`, or none if `audio` is too long for one window."""
        if audio.duration_s > _MAX_CHUNK_S or not list_spellings(phrases, language):
            return ()
        samples = audio.resample(SPEECH_SAMPLE_RATE).to_floats()
        return (await self._decode(language, samples, phrases, text)).phrase_scores

    async def close(self) -> None:
        """Terminates the worker processes."""
        for worker in self._workers:
            await worker.close()

    async def _transcribe_chunk(
        self, chunk: AudioBuffer, language: str, phrases: Sequence[str]
    ) -> Transcription:
        start_time = time.monotonic()
        result = await self._decode(language, chunk.to_floats(), phrases)
        latency_ms = round((time.monotonic() - start_time) * 1000)
        text = strip_non_speech_tags(result.text)
        words = _select_spoken_words(result.list_words(), text, chunk.duration_s)
        if not text or (len(words) == 1 and words[0].confidence < _MIN_SINGLE_WORD_CONFIDENCE):
            return Transcription("", None, latency_ms)
        confidence = geometric_mean(token.probability for token in result.tokens)
        return Transcription(
            text, confidence, latency_ms, words, language=result.language, phrase_scores=result.phrase_scores
        )

    async def _decode(
        self,
        language: str,
        samples: NDArray[np.float32],
        phrases: Sequence[str] = (),
        known_text: str | None = None,
    ) -> DecodeResult:
        with NamedTemporaryFile(prefix="voice-testops-") as lease_file:
            request = DecodeRequest(
                model_path=self._model_path,
                thread_count=self._thread_count,
                niceness=self._niceness,
                language=language,
                samples=samples,
                lease_path=Path(lease_file.name),
                spellings_by_phrase=list_spellings(phrases, language),
                known_text=known_text,
            )
            worker = await self._idle_workers.get()
            # Cancelling `worker.call` would kill the process, and with it the loaded model.
            worker_call = asyncio.create_task(worker.call(request))
            worker_call.add_done_callback(lambda _: self._idle_workers.put_nowait(worker))
            worker_call.add_done_callback(lambda finished: finished.cancelled() or finished.exception())
            await asyncio.wait([worker_call])
        try:
            result: DecodeResult = worker_call.result()
        except WorkerExitError as error:
            delete_record(self._model_path)  # The next run verifies a cached model's whole content.
            raise DependencyError(
                f"The Whisper process ended with {error}. "
                f"The machine may be out of memory, or {self._model_path} may be corrupt."
            ) from error
        return result


def _select_spoken_words(words: list[Word], text: str, duration_s: float) -> tuple[Word, ...]:
    """Returns those of `words` that `text`, which has no sound tags, still has. Their times are clamped."""
    spoken_words = []
    remainder = text
    for word in words:
        if word.text and remainder.startswith(word.text):
            remainder = remainder.removeprefix(word.text).lstrip()
            start_s = min(max(0, word.start_s), duration_s)
            end_s = min(max(start_s, word.end_s), duration_s)
            spoken_words.append(Word(word.text, start_s, end_s, word.confidence))
    return tuple(spoken_words)


def _find_split_index(audio: AudioBuffer, start: int, end: int) -> int:
    """Returns the center of the lowest-energy 200 ms frame between sample indices `start` and `end`."""
    frame_size = audio.rate // 5
    frame_count = (end - start) // frame_size
    frames = audio.samples[start : start + frame_count * frame_size].reshape(-1, frame_size)
    return start + int(frames.std(axis=1).argmin()) * frame_size + frame_size // 2


def _split_into_chunks(audio: AudioBuffer) -> list[AudioBuffer]:
    """Splits `audio` into chunks of at most _MAX_CHUNK_S at low-energy frames, so that no word is cut."""
    max_sample_count = _MAX_CHUNK_S * audio.rate
    chunks = []
    remainder = audio
    while len(remainder.samples) > max_sample_count:
        index = _find_split_index(remainder, max_sample_count // 2, max_sample_count)
        chunks.append(AudioBuffer(remainder.samples[:index], audio.rate))
        remainder = AudioBuffer(remainder.samples[index:], audio.rate)
    return [*chunks, remainder]
