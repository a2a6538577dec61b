"""Which audio a call's transcriber gives to the recognizer, and when."""

import asyncio
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest

from tests.call.simulation import run_in_virtual_time
from tests.peers.scripted_connection import SAMPLE_RATE, ScriptedConnection
from voicetestops.audio.buffer import AudioBuffer
from voicetestops.audio.vad import Segment
from voicetestops.call.call import Call
from voicetestops.call.transcription import CallTranscriber
from voicetestops.speech.asr.base import RecognizerCapabilities, Transcription, Word

RECOGNITION_S = 0.3


@dataclass
class MarkerRecognizer:
    """Transcribes each nonzero sample as the item of `words` that its value numbers."""

    words: list[str]
    capabilities: RecognizerCapabilities
    finished_texts: list[str] = field(default_factory=list)

    async def transcribe(self, audio, language):
        await asyncio.sleep(RECOGNITION_S)
        words = tuple(
            Word(self.words[audio.samples[index] - 1], index / audio.rate, index / audio.rate, 0.8)
            for index in np.flatnonzero(audio.samples)
        )
        self.finished_texts.append(" ".join(word.text for word in words))
        return Transcription(self.finished_texts[-1], 0.8, 0, words)


def make_segment(start_s, end_s):
    return Segment(round(start_s * SAMPLE_RATE), round(end_s * SAMPLE_RATE))


@pytest.fixture
def transcribe_reply(vad_model):
    """A function that reports each of `pauses` in time, and then transcribes the last one of each segment."""

    def run(words_by_time, pauses, *, is_incremental=True, language="en"):
        samples = np.zeros(20 * SAMPLE_RATE, np.int16)
        for number, time_s in enumerate(words_by_time, start=1):
            samples[round(time_s * SAMPLE_RATE)] = number
        capabilities = RecognizerCapabilities(is_incremental=is_incremental)
        recognizer = MarkerRecognizer(list(words_by_time.values()), capabilities)

        async def run_call():
            call = Call(ScriptedConnection({0: AudioBuffer(samples, SAMPLE_RATE)}), vad_model)
            transcriber = CallTranscriber(call, [recognizer], language)
            loop = asyncio.get_running_loop()
            for start_s, end_s in pauses:
                await call.sleep(end_s + 0.16 - loop.time())
                transcriber.submit_segment(make_segment(start_s, end_s))
            segments = tuple(make_segment(*item) for item in dict(pauses).items())
            transcription = await transcriber.start_first_pass(segments)
            delay_s = loop.time() - pauses[-1][1]
            return SimpleNamespace(result=transcription, passes=recognizer.finished_texts, delay_s=delay_s)

        return run_in_virtual_time(run_call())

    return run


@pytest.mark.parametrize(
    "pauses",
    [
        pytest.param([(1, 3), (3.5, 6)], id="two_segments"),
        pytest.param([(1, 3), (1, 6)], id="short_pause_in_one_segment"),
    ],
)
def test_only_the_last_clip_is_left_when_the_reply_ends(transcribe_reply, pauses):
    reply = transcribe_reply({2: "Done.", 5: "More?"}, pauses)
    assert reply.passes == ["Done.", "More?"]
    assert reply.result.text == "Done. More?"
    assert reply.delay_s == pytest.approx(0.16 + RECOGNITION_S, abs=0.05)
    assert [word.start_s for word in reply.result.words] == pytest.approx([2, 5], abs=0.03)
    assert [clip.word_confidences for clip in reply.result.clips] == [(("Done.", 0.8),), (("More?", 0.8),)]


@pytest.mark.parametrize(
    ("pauses", "expected_passes"),
    [
        pytest.param([(1, 2.1), (1, 6)], ["Well", "Well yes"], id="short_first_part"),
        pytest.param([(1, 4.9), (1, 5.1)], ["Well yes"], id="short_remainder_cancels_the_pending_pass"),
    ],
)
def test_segment_is_not_cut_into_a_very_short_clip(transcribe_reply, pauses, expected_passes):
    reply = transcribe_reply({2: "Well", 5.08: "yes"}, pauses)
    assert reply.passes == expected_passes
    assert reply.result.text == "Well yes"


@pytest.mark.parametrize(
    ("first_text", "second_text", "expected_clip_count"),
    [
        ("It is $100.", "and $2.", 1),
        ("Come at two.", "Thirty.", 1),
        ("Come at 3.", "o'clock.", 1),
        ("一共三百", "二十元", 1),
        ("It is $100.", "Anything else?", 2),
        ("Here it is.", "$100.", 2),
    ],
)
def test_number_that_spans_a_pause_is_transcribed_as_one_clip(
    transcribe_reply, first_text, second_text, expected_clip_count
):
    reply = transcribe_reply({2: first_text, 5: second_text}, [(1, 3), (4, 6)])
    assert reply.result.text == f"{first_text} {second_text}"
    assert len(reply.result.clips) == expected_clip_count


@pytest.mark.parametrize("options", [{"is_incremental": False}, {"language": "auto"}])
def test_reply_is_transcribed_whole_where_clips_do_not_suit(transcribe_reply, options):
    reply = transcribe_reply({2: "Done.", 5: "More?"}, [(1, 3), (3.5, 6)], **options)
    assert reply.passes[-1] == reply.result.text == "Done. More?"
    assert "More?" not in reply.passes
