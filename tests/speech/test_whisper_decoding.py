"""Words, repetition loops and cancellation in the embedded Whisper recognizer."""

import asyncio
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.speech.asr.decoder_loops import has_repetition, remove_looped_segments
from voicetestops.speech.asr.whisper import WhisperRecognizer
from voicetestops.speech.asr.whisper_messages import DecodedSegment, DecodedToken, DecodeResult


def make_result(contents, probabilities=None):
    probabilities = probabilities or [1] * len(contents)
    tokens = [
        DecodedToken(content, index, index + 1, probability)
        for index, (content, probability) in enumerate(zip(contents, probabilities, strict=True))
    ]
    return DecodeResult(tuple(tokens), "en")


def test_word_has_the_times_of_its_tokens_and_the_confidence_of_the_least_likely():
    result = make_result([b" Tues", b"day", b",", b" $", b"15"], [0.9, 0.6, 0.1, 0.2, 0.7])
    words = [(word.text, word.start_s, word.end_s, word.confidence) for word in result.list_words()]
    assert words == [("Tuesday,", 0, 3, 0.6), ("$15", 3, 5, 0.7)]


@given(st.text("ab ,押金", max_size=12), st.sets(st.integers(1, 35)))
def test_words_keep_every_character_however_tokens_divide_its_bytes(text, offsets):
    content = text.encode()
    bounds = [0, *sorted(offset for offset in offsets if offset < len(content)), len(content)]
    result = make_result([content[start:end] for start, end in pairwise(bounds)])
    assert "".join(word.text for word in result.list_words()).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize(
    ("text", "is_expected"),
    [
        ("Okay. Okay.", True),
        ("It is $43. $43.", True),
        ("We open at nine. Anything else? We open at", True),
        ("好的好的", True),
        ("The code is 7 5 5.", False),
        ("From your first account to your second account.", False),
        ("请问还有什么可以帮您，可以帮忙就说", False),
        ("谢谢", False),
    ],
)
def test_repetition_is_detected(text, is_expected):
    assert has_repetition(text) == is_expected


@pytest.mark.parametrize(
    ("timed_texts", "expected_count"),
    [
        pytest.param([(b"Hold on.", 3.6), (b"Hold on.", 3.6), (b"Hold", 7.4)], 1, id="time_does_not_advance"),
        pytest.param([(b"Hold on.", 3.6), (b"Hold on.", 7.2)], 1, id="time_exceeds_the_clip"),
        pytest.param([(b"Hold on.", 2), (b"Hold on.", 4)], 2, id="spoken_twice"),
        pytest.param([(b"Hold on.", 2), (b"Hold on.", 2)], 2, id="audio_remains"),
        pytest.param([(b"Hold on.", 3.6), (b"Thanks.", 5)], 2, id="other_text"),
    ],
)
def test_only_a_repetition_without_audio_is_removed(timed_texts, expected_count):
    segments = [DecodedSegment(make_result([text]).tokens, end_s) for text, end_s in timed_texts]
    assert remove_looped_segments(segments, 4.5) == segments[:expected_count]


def test_words_have_times_and_a_cancelled_request_leaves_the_worker_running(
    model_store, synthesize_speech, monkeypatch
):
    monkeypatch.setattr("os.process_cpu_count", lambda: 1)
    sentence = synthesize_speech("The library opens on Monday.")
    long_audio = AudioBuffer(np.tile(sentence.samples, 3), sentence.rate)
    recognizer = WhisperRecognizer(model_store.fetch_whisper_model("base.en"))
    (worker,) = recognizer._workers
    decoded_texts = []
    call_worker = worker.call

    async def record_call(request):
        result = await call_worker(request)
        decoded_texts.append(result.text)
        return result

    async def cancel_and_transcribe():
        try:
            await recognizer.load()
            process = worker._process
            monkeypatch.setattr(worker, "call", record_call)
            superseded = asyncio.create_task(recognizer.transcribe(long_audio, "en"))
            await asyncio.sleep(0)
            superseded.cancel()
            transcription = await recognizer.transcribe(sentence, "en")
            assert worker._process is process
            return transcription
        finally:
            await recognizer.close()

    transcription = asyncio.run(cancel_and_transcribe())
    assert decoded_texts == ["", transcription.text]
    words = transcription.words
    assert [word.text.lower().strip(".") for word in words] == ["the", "library", "opens", "on", "monday"]
    assert (
        words[1].start_s
        < sentence.duration_s / 3
        < words[-1].start_s
        < words[-1].end_s
        <= sentence.duration_s
    )
    assert all(0 < word.confidence <= 1 for word in words)
