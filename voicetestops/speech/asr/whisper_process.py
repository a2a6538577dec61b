"""The worker process that runs whisper.cpp, at a low priority so that it never delays a call."""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import _pywhispercpp as whisper_cpp  # type: ignore[import-not-found]
import numpy as np
from numpy.typing import NDArray

from voicetestops.speech.asr.decoder_loops import has_repetition, remove_looped_segments
from voicetestops.speech.asr.forced_decoder import ForcedDecoder
from voicetestops.speech.asr.phrase_scoring import score_phrases
from voicetestops.speech.asr.whisper_messages import DecodedSegment, DecodedToken, DecodeRequest, DecodeResult
from voicetestops.text.normalization import normalize_text
from voicetestops.utils.worker import serve

#: A frame of Whisper's audio context is 20 ms.
_SAMPLES_PER_FRAME = 320
_FRAMES_PER_S = 50
_MAX_CONTEXT_FRAMES = 1500
#: At the end of a clip, what stays below the loudest frame's level divided by this is no longer speech.
_PEAK_TO_SILENCE_RATIO = 10
#: A clip has at most this much context after its speech, so a quiet passage is not taken for silence.
_MAX_TRAILING_FRAMES = 30
#: Whisper's timestamps are coarse, so one this close to the end of the speech ends the decoding.
_END_TOLERANCE_MS = 300
_MIN_DURATION_MS = 200
_BASE_TOKEN_COUNT = 10
_TIMESTAMPS_PER_S = 100
#: Given tokens cannot loop, so scoring needs less silence than decoding does.
_SCORING_SILENCE_FRAMES = 40


@dataclass(frozen=True)
class _DecodeSettings:
    """The encoder's time grows with its context, but the decoder loops if that has too little silence."""

    silence_frames: int
    min_context_frames: int
    max_tokens_per_s: int
    #: 0 disables the sampled decodings with which whisper.cpp replaces an improbable one.
    temperature_step: float


_FAST_SETTINGS = _DecodeSettings(
    silence_frames=112, min_context_frames=192, max_tokens_per_s=12, temperature_step=0
)
_ROBUST_SETTINGS = _DecodeSettings(
    silence_frames=300, min_context_frames=512, max_tokens_per_s=25, temperature_step=0.2
)


@dataclass(frozen=True)
class _Decoding:
    result: DecodeResult
    #: It reached the token limit.
    is_truncated: bool
    #: With more than one, the encoder's output no longer starts where the clip does.
    window_count: int


@cache
def _load_model(model_path: Path, niceness: int) -> Any:
    """Returns a whisper.cpp context. pywhispercpp's `Model` would import an HTTP client in every worker."""
    os.nice(niceness)
    parameters = whisper_cpp.whisper_context_default_params()
    # Flash attention saves nothing on a short context, and attends to the previous clip's cached keys.
    parameters.flash_attn = False
    return whisper_cpp.whisper_init_from_file_with_params(str(model_path), parameters)


def _handle_request(request: DecodeRequest) -> DecodeResult:
    """Decodes with a short context, and again with a long one if the result may be a repetition loop."""
    context = _load_model(request.model_path, request.niceness)
    if not len(request.samples):
        return DecodeResult((), request.language)
    if request.known_text is not None:
        frame_count = len(request.samples) // _SAMPLES_PER_FRAME
        _load_audio(context, request, _round_context(frame_count + _SCORING_SILENCE_FRAMES))
        whisper_cpp.whisper_encode(context, 0, request.thread_count)
        # As Whisper writes it, a text in a language with spaces starts with one.
        return _add_scores(context, request, DecodeResult((), request.language), f" {request.known_text}")
    decoding = _decode(context, request, _FAST_SETTINGS)
    if (decoding.is_truncated or has_repetition(decoding.result.text)) and request.lease_path.exists():
        decoding = _decode(context, request, _ROBUST_SETTINGS)
    if not (request.spellings_by_phrase and request.lease_path.exists()):
        return decoding.result
    if decoding.window_count > 1:
        whisper_cpp.whisper_encode(context, 0, request.thread_count)
    # In Traditional characters, the transcript would make any phrase in Simplified ones improbable.
    return _add_scores(context, request, decoding.result, normalize_text(decoding.result.text))


def _add_scores(context: Any, request: DecodeRequest, result: DecodeResult, text: str) -> DecodeResult:
    decoder = ForcedDecoder(context, request.language, request.thread_count)
    return replace(result, phrase_scores=score_phrases(decoder, text, request.spellings_by_phrase))


def _round_context(frame_count: int) -> int:
    """ggml's matrix kernels are fastest on a multiple of 8."""
    return min(_MAX_CONTEXT_FRAMES, -(-frame_count // 8) * 8)


def _decode(context: Any, request: DecodeRequest, settings: _DecodeSettings) -> _Decoding:
    frame_count = _find_speech_end(request.samples)
    context_frames = max(
        settings.min_context_frames,
        frame_count + settings.silence_frames,
        len(request.samples) // _SAMPLES_PER_FRAME,
    )
    context_frames = _round_context(context_frames)
    max_token_count = _BASE_TOKEN_COUNT + settings.max_tokens_per_s * frame_count // _FRAMES_PER_S
    if request.language == "auto":
        _load_audio(context, request, context_frames)
    parameters = _create_parameters(request, context_frames)
    parameters.duration_ms = max(_MIN_DURATION_MS, 1000 * frame_count // _FRAMES_PER_S - _END_TOLERANCE_MS)
    parameters.max_tokens = max_token_count
    parameters.temperature_inc = settings.temperature_step
    window_count = 0

    def count_window(*_: object) -> bool:
        nonlocal window_count
        window_count += 1
        return True

    whisper_cpp.assign_encoder_begin_callback(parameters, count_window)
    whisper_cpp.whisper_full(context, parameters, request.samples, len(request.samples))
    segment_indices = range(whisper_cpp.whisper_full_n_segments(context))
    segments = [_read_segment(context, index) for index in segment_indices]
    spoken_segments = remove_looped_segments(segments, frame_count / _FRAMES_PER_S)
    token_count = sum(
        whisper_cpp.whisper_full_n_tokens(context, index) for index in range(len(spoken_segments))
    )
    language = whisper_cpp.whisper_lang_str(whisper_cpp.whisper_full_lang_id(context))
    result = DecodeResult(tuple(token for segment in spoken_segments for token in segment.tokens), language)
    return _Decoding(result, token_count >= max_token_count, window_count)


def _create_parameters(request: DecodeRequest, context_frames: int) -> Any:
    """`suppress_nst` stays off: with it, Whisper outputs words instead of a tag such as [music]."""
    parameters = whisper_cpp.whisper_full_default_params(whisper_cpp.WHISPER_SAMPLING_GREEDY)
    parameters.n_threads = request.thread_count
    parameters.language = request.language
    parameters.audio_ctx = context_frames
    parameters.print_progress = False
    parameters.token_timestamps = True
    parameters.n_max_text_ctx = 0
    whisper_cpp.assign_abort_callback(parameters, lambda: not request.lease_path.exists())
    return parameters


def _read_segment(context: Any, segment_index: int) -> DecodedSegment:
    tokens = [
        whisper_cpp.whisper_full_get_token_data(context, segment_index, token_index)
        for token_index in range(whisper_cpp.whisper_full_n_tokens(context, segment_index))
    ]
    text_tokens = tuple(
        DecodedToken(
            whisper_cpp.whisper_token_to_bytes(context, token.id),
            token.t0 / _TIMESTAMPS_PER_S,
            token.t1 / _TIMESTAMPS_PER_S,
            token.p,
        )
        for token in tokens
        if token.id < whisper_cpp.whisper_token_eot(context)
    )
    end_s = whisper_cpp.whisper_full_get_segment_t1(context, segment_index) / _TIMESTAMPS_PER_S
    return DecodedSegment(text_tokens, end_s)


def _find_speech_end(samples: NDArray[np.float32]) -> int:
    """Returns the number of frames before the trailing silence."""
    frame_count = len(samples) // _SAMPLES_PER_FRAME
    levels = samples[: frame_count * _SAMPLES_PER_FRAME].reshape(-1, _SAMPLES_PER_FRAME).std(axis=1)
    loud_indices = np.flatnonzero(levels > levels.max(initial=0) / _PEAK_TO_SILENCE_RATIO)
    return max(int(loud_indices.max(initial=0)) + 1, frame_count - _MAX_TRAILING_FRAMES)


def _load_audio(context: Any, request: DecodeRequest, context_frames: int) -> None:
    """Only `whisper_full` sets the context of the encoder and of language detection, so this aborts one."""
    parameters = _create_parameters(replace(request, language="en"), context_frames)
    whisper_cpp.assign_encoder_begin_callback(parameters, lambda *_: False)
    whisper_cpp.whisper_full(context, parameters, request.samples, len(request.samples))


if __name__ == "__main__":
    serve(_handle_request)
