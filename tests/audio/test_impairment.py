"""Simulated noise and packet loss."""

import numpy as np
import pytest

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.audio.impairment import Impairment

SAMPLE_RATE = 8000
SAMPLES_PER_PACKET = 160
AMPLITUDE = 3000
SIGNAL = AudioBuffer(np.full(2 * SAMPLE_RATE, AMPLITUDE, np.int16), SAMPLE_RATE)


def impair_signal(seed=0):
    impairment = Impairment(noise_snr_db=15, packet_loss_percent=10, seed=seed, scenario_id="a")
    return impairment.apply(SIGNAL).samples


def test_impairment_is_determined_by_its_seed():
    assert np.array_equal(impair_signal(), impair_signal())
    assert not np.array_equal(impair_signal(), impair_signal(seed=1))


def test_noise_after_the_signal_has_the_requested_snr_and_packet_loss():
    noise_packets = impair_signal()[len(SIGNAL.samples) :].reshape(-1, SAMPLES_PER_PACKET)
    is_delivered = noise_packets.any(axis=1)
    assert 1 - is_delivered.mean() == pytest.approx(0.1, abs=0.02)
    assert 20 * np.log10(AMPLITUDE / noise_packets[is_delivered].std()) == pytest.approx(15, abs=0.1)
