"""Analysis of audio with the real VAD: agreement with live calls, echo, DTMF, formats and unusable files."""

import asyncio
import shutil
import subprocess
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.call.simulation import record_call
from tests.recordings.calls import RATE, mix_channel
from voicetestops.audio.buffer import AudioBuffer, write_wav
from voicetestops.audio.dtmf import find_dtmf_tones, write_dtmf_tone
from voicetestops.call.analysis import TurnText, build_conversation
from voicetestops.call.recording import TimeSpan, save_recording
from voicetestops.call.segmentation import segment_turns
from voicetestops.call.turn_plan import TurnPlan
from voicetestops.core.errors import InputError
from voicetestops.recordings import decoding
from voicetestops.recordings.analyzer import RecordingAnalyzer
from voicetestops.recordings.decoding import read_channels
from voicetestops.recordings.files import find_recordings, is_recording
from voicetestops.settings.transcripts import TranscriptOptions

TOLERANCE_MS = 20


@pytest.fixture(scope="module")
def analyze(model_store):
    """A function that returns the conversation in a file, without ASR."""
    analyzer = RecordingAnalyzer(
        TranscriptOptions(asr="none", cache_dir=model_store.cache_directory), "en", print
    )

    async def analyze_file(path):
        async with aclosing(analyzer):
            return (await analyzer.analyze(path)).conversation

    return lambda path: asyncio.run(analyze_file(path))


@pytest.fixture(scope="module")
def channels(synthesize_speech):
    """The caller's and the agent's samples: a greeting, a question and its reply."""
    caller = mix_channel(7, {2: synthesize_speech("Are you open on Sunday?")})
    agent = mix_channel(
        7, {0.2: synthesize_speech("Harbor Dental."), 4.6: synthesize_speech("Yes, until six.")}
    )
    return caller, agent


def write_stereo(path, left, right):
    soundfile.write(path, np.stack([left, right], axis=1).astype(np.int16), RATE)
    return path


def list_times_ms(conversation):
    return [
        (turn.latency_ms, turn.at_ms, turn.reply.audio["durationMs"]) for turn in conversation.agent_turns
    ]


def test_recording_of_a_live_call_gives_its_turns_and_times(
    analyze, vad_model, synthesize_speech, tmp_path, monkeypatch
):
    async def send_dtmf(self, digit):
        pass

    monkeypatch.setattr(
        "tests.peers.scripted_connection.ScriptedConnection.send_dtmf", send_dtmf, raising=False
    )
    first, second = synthesize_speech("I was wondering"), synthesize_speech("when you open.")
    with_pause = AudioBuffer(
        np.concatenate([first.samples, np.zeros(3 * RATE // 2, np.int16), second.samples]), RATE
    )
    long_reply = synthesize_speech("We offer cleanings and fillings and crowns for the whole family.")
    schedule = {
        0.4: synthesize_speech("Harbor Dental."),
        8: long_reply,
        15: AudioBuffer(long_reply.samples[: 2 * RATE], RATE),
        19.5: synthesize_speech("Yes, until six."),
    }
    plans = [
        TurnPlan(
            10, audio=with_pause, first_pause_s=first.duration_s, backchannel=(1, synthesize_speech("Okay."))
        ),
        TurnPlan(10, dtmf="11#", barge_in_after_s=1.3),
        TurnPlan(10, audio=synthesize_speech("Are you open on Sunday?"), is_barge_in=True),
    ]
    recording = record_call(vad_model, schedule, plans, greeting=TurnPlan(10))
    agent_turns = segment_turns(recording)
    texts = [TurnText(None)] * len(agent_turns)
    live = build_conversation(recording, agent_turns, texts, recording_path=None, fallback_pass_count=0)

    analyzed = analyze(save_recording(recording, tmp_path, "call"))

    assert [turn.caller_text for turn in analyzed.turns] == ["[speech]", "[keys 11#]", "[speech]"]
    assert live.turns[2].reply.voice_metrics["bargeInStopMs"] > 0
    assert live.turns[0].backchannel.at_ms == pytest.approx(
        analyzed.turns[0].backchannel.at_ms, abs=TOLERANCE_MS
    )
    for live_turn, turn in zip(live.agent_turns, analyzed.agent_turns, strict=True):
        expected = {
            name: value for name, value in live_turn.reply.voice_metrics.items() if name != "answerTimeMs"
        }
        assert turn.reply.voice_metrics == pytest.approx(expected, abs=TOLERANCE_MS)
        assert turn.reply.voice_metrics["interruptionCount"] == expected["interruptionCount"]
        assert turn.at_ms == live_turn.at_ms


@pytest.fixture(scope="module")
def call_with_silent_turn(vad_model, synthesize_speech):
    """A call that is answered 0.7 s into its recording, and in which the caller then stays silent."""
    schedule = {1: synthesize_speech("Harbor Dental."), 8: synthesize_speech("Are you still there?")}
    recording = record_call(vad_model, schedule, [TurnPlan(10, silence_s=9)], greeting=TurnPlan(10))
    greeting, silent_turn = recording.caller_turns
    # On a real clock, the two ends of a silent turn differ.
    silent_turn.span = replace(silent_turn.span, end=silent_turn.span.start + 1e-6)
    return replace(recording, caller_turns=(replace(greeting, span=TimeSpan(0.7, 0.7)), silent_turn))


def test_greeting_and_silent_turn_have_the_live_latencies(analyze, call_with_silent_turn, tmp_path):
    recording = call_with_silent_turn
    texts = [TurnText(None)] * 2
    live = build_conversation(
        recording, segment_turns(recording), texts, recording_path=None, fallback_pass_count=0
    )

    analyzed = analyze(save_recording(recording, tmp_path, "call"))

    assert [turn.caller_text for turn in analyzed.turns] == ["[silent for 9000 ms]"]
    assert live.greeting.latency_ms == pytest.approx(300, abs=TOLERANCE_MS)
    assert [turn.latency_ms for turn in analyzed.agent_turns] == pytest.approx(
        [turn.latency_ms for turn in live.agent_turns], abs=2
    )


@pytest.mark.parametrize("comment", [None, "Exported by a PBX", '{"answerTime": -1}'])
def test_marks_of_an_edited_file_are_ignored(analyze, call_with_silent_turn, tmp_path, comment):
    path = save_recording(call_with_silent_turn, tmp_path, "call")
    with soundfile.SoundFile(path) as file:
        samples, original_comment = file.read(dtype="int16"), file.comment
    write_wav(path, samples[RATE // 5 :], RATE, comment or original_comment)

    assert analyze(path).greeting.latency_ms == pytest.approx(800, abs=TOLERANCE_MS)


@pytest.mark.parametrize(("delay_s", "gain"), [(0, 0.25), (0.03, 0.05), (0.35, 0.4)])
def test_echo_and_crosstalk_in_both_directions_change_no_turn(analyze, channels, tmp_path, delay_s, gain):
    caller, agent = channels
    caller_echo, agent_echo = (gain * np.roll(samples, round(delay_s * RATE)) for samples in channels)

    clean = analyze(write_stereo(tmp_path / "clean.wav", caller, agent))
    leaky = analyze(
        write_stereo(tmp_path / "leaky.wav", 0.7 * (caller + agent_echo), 0.7 * (agent + caller_echo))
    )

    assert len(clean.turns) == 1
    assert np.array(list_times_ms(leaky)) == pytest.approx(np.array(list_times_ms(clean)), abs=100)
    assert [event.kind for event in leaky.call.timeline] == ["wait", "wait"]


def test_background_voice_on_the_callers_side_is_no_part_of_its_turn(
    analyze, channels, synthesize_speech, tmp_path
):
    caller, agent = channels
    television = np.resize(
        synthesize_speech("We offer cleanings and fillings and crowns for the whole family.").samples,
        len(caller),
    )

    clean = analyze(write_stereo(tmp_path / "clean.wav", caller, agent))
    noisy = analyze(write_stereo(tmp_path / "noisy.wav", 0.9 * caller + 0.03 * television, agent))

    assert np.array(list_times_ms(noisy)) == pytest.approx(np.array(list_times_ms(clean)), abs=150)
    assert [event.kind for event in noisy.call.timeline] == ["wait", "wait"]


@settings(max_examples=15)
@given(
    st.text("0123456789*#ABCD", min_size=1, max_size=6), st.sampled_from([8000, 16_000]), st.integers(0, 500)
)
def test_dtmf_digits_are_found_in_noise_at_their_times(digits, rate, offset):
    samples = np.zeros(2 * rate, np.int16)
    starts = [offset + index * rate // 6 for index in range(len(digits))]
    for digit, start in zip(digits, starts, strict=True):
        write_dtmf_tone(samples, rate, digit, start)
    samples += np.random.default_rng(offset).normal(0, 200, len(samples)).astype(np.int16)

    tones = find_dtmf_tones(AudioBuffer(samples, rate))

    assert "".join(tone.digit for tone in tones) == digits
    assert [tone.segment.start for tone in tones] == pytest.approx(starts, abs=rate / 200)


def test_human_speech_has_no_dtmf(shared_data):
    paths = sorted((shared_data / "real-speech" / "calls").iterdir())[:4]

    assert [
        tone for path in paths for channel in read_channels(path)[:2] for tone in find_dtmf_tones(channel)
    ] == []


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("it's a: call.Mp3", ["-ar", "44100"]),
        ("-通话 %d.OPUS", ["-f", "opus"]),
        ("float.raw", ["-f", "wav", "-c:a", "pcm_f32le"]),
    ],
)
def test_other_formats_and_names_decode_to_the_same_timing(channels, tmp_path, monkeypatch, name, arguments):
    monkeypatch.chdir(tmp_path)
    write_stereo(Path("call.wav"), *channels)
    subprocess.run(["ffmpeg", "-v", "error", "-i", "call.wav", *arguments, f"file:{name}"], check=True)

    *decoded, _ = read_channels(Path(name))

    assert is_recording(Path(name))
    for audio, samples in zip(decoded, channels, strict=True):
        onset_s, expected_onset_s = (
            np.argmax(np.abs(signal) > 3000) / rate
            for signal, rate in ((audio.samples, audio.rate), (samples, RATE))
        )
        assert onset_s == pytest.approx(expected_onset_s, abs=TOLERANCE_MS / 1000)


@pytest.mark.parametrize(
    ("mix", "expected_cause"),
    [
        (lambda caller, agent: [caller + agent], "is mono"),
        (lambda caller, agent: [caller + agent, np.roll(caller + agent, 30) // 2], "the same audio"),
        (lambda caller, agent: [caller, agent, agent], "has 3 channels"),
        (lambda caller, agent: [0 * caller, 0 * agent], "no speech"),
    ],
)
def test_unusable_channels_get_their_cause(analyze, channels, tmp_path, mix, expected_cause):
    soundfile.write(tmp_path / "call.wav", np.stack(mix(*channels), axis=1), RATE)

    with pytest.raises(InputError, match=expected_cause):
        analyze(tmp_path / "call.wav")


def test_recording_over_the_duration_limit_is_refused(channels, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_MAX_DURATION_S", 5)

    with pytest.raises(InputError, match="longer than"):
        read_channels(write_stereo(tmp_path / "call.wav", *channels))


def test_directory_yields_each_visible_recording_once(channels, tmp_path):
    (tmp_path / "day").mkdir()
    path = write_stereo(tmp_path / "a.WAV", *channels)
    for name in ("day/no extension", "._a.WAV"):
        shutil.copy(path, tmp_path / name)
    (tmp_path / "day" / "damaged.mp3").write_text("<html>")
    (tmp_path / "notes.txt").write_text("Customer: Hello.", encoding="utf-16")

    found = find_recordings([tmp_path, path])

    assert [item.name for item in found] == ["a.WAV", "damaged.mp3", "no extension"]
