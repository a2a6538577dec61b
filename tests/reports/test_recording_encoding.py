"""The MP3 and the waveform of a recording in the HTML report."""

from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
import soundfile

from voicetestops.reports.html.recording import BAR_COUNT, draw_waveforms, encode_data_url


def write_tone(path, rate):
    """Writes 4 s with a tone on the right channel from 1 s to 2 s."""
    samples = np.zeros((4 * rate, 2), np.int16)
    samples[rate : 2 * rate, 1] = 10_000 * np.cos(2 * np.pi * 440 * np.arange(rate) / rate)
    soundfile.write(path, samples, rate)
    return soundfile.SoundFile(path)


@pytest.mark.parametrize("rate", [8000, 16_000])
def test_mp3_has_the_duration_offsets_and_channels_of_the_recording(tmp_path, rate):
    with write_tone(tmp_path / "call.wav", rate) as file:
        url = encode_data_url(file)
    samples, decoded_rate = soundfile.read(BytesIO(b64decode(url.partition(",")[2])))
    assert (len(samples), decoded_rate) == (4 * rate, rate)
    tone_times_s = np.flatnonzero(np.abs(samples[:, 1]) > 0.15) / rate
    assert tone_times_s[[0, -1]] == pytest.approx([1, 2], abs=0.005)
    assert np.abs(samples[:, 0]).max() < 0.03


def test_waveform_has_bars_only_where_a_channel_has_sound(tmp_path):
    with write_tone(tmp_path / "call.wav", 8000) as file:
        left, right = draw_waveforms(file)
    assert left == ""
    assert right == "".join(f"M{index}.5 -20V20" for index in range(BAR_COUNT // 4, BAR_COUNT // 2))
