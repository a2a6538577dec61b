"""Voice activity detection with the real model."""

import json

import numpy as np
import pytest

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.audio.vad import VadSegmenter, detect_voice_activity

RATE = 8000


def pad_with_one_second(samples):
    return np.pad(samples, RATE).astype(np.int16)


def detect_segments_ms(model, samples):
    """Returns the start and end of each speech segment, in milliseconds from the start of `samples`."""
    result = detect_voice_activity(AudioBuffer(pad_with_one_second(samples), RATE), model)
    return [
        (1000 * (segment.start - RATE) / RATE, 1000 * (segment.end - RATE) / RATE)
        for segment in result.segments
    ]


def test_telephone_speech_boundaries_are_within_10_ms(vad_model, shared_data):
    for line in (shared_data / "speech/clips.jsonl").read_text().splitlines():
        clip = AudioBuffer.read_wav(shared_data / "speech" / json.loads(line)["file"])
        (boundaries_ms,) = detect_segments_ms(vad_model, clip.samples)
        assert boundaries_ms == pytest.approx((0, 1000 * clip.duration_s), abs=10)


@pytest.mark.parametrize("word", ["Yes.", "No.", "Okay."])
def test_single_word_is_one_segment(vad_model, synthesize_speech, word):
    assert len(detect_segments_ms(vad_model, synthesize_speech(word).samples)) == 1


def test_noise_dtmf_and_keyboard_clicks_are_not_speech(vad_model):
    random = np.random.default_rng(0)
    sample_count = 3 * RATE
    times_s = np.arange(sample_count) / RATE
    impulses = random.random(sample_count) < 0.001
    clicks = np.convolve(impulses, random.normal(0, 8000, 300) * np.exp(-np.arange(300) / 60))
    dtmf_tone = 4000 * (np.sin(2 * np.pi * 697 * times_s) + np.sin(2 * np.pi * 1209 * times_s))
    white_noise = random.normal(0, 3000, sample_count)
    for samples in (white_noise, dtmf_tone, clicks):
        assert detect_segments_ms(vad_model, samples) == []


def test_streaming_and_whole_buffer_results_are_equal(vad_model, synthesize_speech):
    samples = np.tile(pad_with_one_second(synthesize_speech("Okay.").samples), 2)
    segmenter = VadSegmenter(vad_model, RATE)
    for end in range(0, len(samples) + 160, 160):
        segmenter.advance(samples[:end])
    segmenter.finish(samples)
    result = detect_voice_activity(AudioBuffer(samples, RATE), vad_model)
    assert segmenter.get_result() == result

    first_segment, second_segment = result.segments
    silence = result.find_longest_silence(first_segment.start, second_segment.end, None)
    expected_boundaries = (first_segment.end, second_segment.start)
    assert (silence.start, silence.end) == pytest.approx(expected_boundaries, abs=2 * result.window_size)
    assert result.estimate_background_level(0, len(samples), 50) == 0


def test_result_is_unaffected_by_later_audio(vad_model, synthesize_speech):
    samples = pad_with_one_second(synthesize_speech("Okay.").samples)
    segmenter = VadSegmenter(vad_model, RATE)
    segmenter.advance(samples[:RATE])
    result = segmenter.get_result()
    segmenter.advance(samples)
    assert len(segmenter.segments) == 1
    assert result.segments == ()
    assert len(result.get_levels(0, len(samples))) < len(segmenter.get_levels(0, len(samples)))


def test_unsupported_sample_rate_is_rejected(vad_model):
    with pytest.raises(ValueError, match="44100"):
        detect_voice_activity(AudioBuffer(np.zeros(100, np.int16), 44_100), vad_model)
