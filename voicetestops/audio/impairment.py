"""Simulates noise and packet loss in the caller's audio before it is played."""

import zlib

import numpy as np
from numpy.typing import NDArray

from voicetestops.audio.buffer import AUDIBLE_AMPLITUDE, FULL_SCALE, AudioBuffer

_PACKET_S = 0.02
#: The RMS level of the built-in voices. It sets the noise level for audio that has no speech.
_DEFAULT_SPEECH_LEVEL = 0.09
#: The noise continues while the agent replies.
_TRAILING_NOISE_S = 60
#: The noise is a repeated loop, since generating all of it would stall the event loop.
_NOISE_LOOP_S = 4


class Impairment:
    """White noise and random packet loss, reproducible for a given `seed` and `scenario_id`."""

    def __init__(
        self, *, noise_snr_db: float | None, packet_loss_percent: float, seed: int, scenario_id: str
    ) -> None:
        self._snr_db = noise_snr_db
        self._loss_probability = packet_loss_percent / 100
        self._random = np.random.default_rng([seed, zlib.crc32(scenario_id.encode())])

    @property
    def is_noisy(self) -> bool:
        """Whether noise is added."""
        return self._snr_db is not None

    def apply(self, audio: AudioBuffer) -> AudioBuffer:
        """Returns the impaired audio. With noise, it is _TRAILING_NOISE_S longer than `audio`."""
        floats = audio.to_floats()
        if self._snr_db is not None:
            floats = self._add_noise(floats, audio.rate, self._snr_db)
        packet_size = round(_PACKET_S * audio.rate)
        is_lost = self._random.random(len(floats) // packet_size + 1) < self._loss_probability
        # The first and last packets of the speech are kept, since timestamps are taken from them.
        last_packet_index = len(audio.samples) // packet_size
        is_lost[0] = False
        is_lost[max(0, last_packet_index - 1) : last_packet_index + 1] = False
        floats[np.repeat(is_lost, packet_size)[: len(floats)]] = 0
        return AudioBuffer.from_floats(floats, audio.rate)

    def _add_noise(self, floats: NDArray[np.float32], rate: int, snr_db: float) -> NDArray[np.float32]:
        speech = floats[np.abs(floats) > AUDIBLE_AMPLITUDE / FULL_SCALE]
        speech_level = np.sqrt(np.mean(speech**2)) if len(speech) else _DEFAULT_SPEECH_LEVEL
        noise_level = np.float32(speech_level / 10 ** (snr_db / 20))
        noise_loop = self._random.standard_normal(_NOISE_LOOP_S * rate, np.float32) * noise_level
        padded = np.pad(floats, (0, _TRAILING_NOISE_S * rate))
        padded += np.resize(noise_loop, len(padded))
        return padded
