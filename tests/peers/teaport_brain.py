"""A scriptable teaport brain on plain sockets, independent of the product's code."""

import json
import socket
import threading
import time
from contextlib import suppress

import numpy as np

_SAMPLE_RATE = 16_000
_SAMPLES_PER_FRAME = 320
_FRAME_S = 0.02
_MAX_DATAGRAM_BYTES = 2048
_CONTROL_TYPE = b"\x01"
_CALLER_AUDIO_TYPE = b"\x10"
_AGENT_AUDIO_TYPE = b"\x11"
_AUDIBLE_AMPLITUDE = 50
_END_OF_TURN_SILENCE_S = 0.6
_POLL_INTERVAL_S = 0.05


class Brain:
    """Connects and reconnects to the gateway at `socket_path` while its context is active."""

    def __init__(self, socket_path, on_message):
        """`on_message(brain, message)` is called in a new thread for each control message."""
        self.control_messages = []
        #: The arrival time and the PCM of each frame from the caller.
        self.received_frames = []
        self.playback_start_times = []
        self._socket_path = str(socket_path)
        self._on_message = on_message
        self._is_stopping = False

    def __enter__(self):
        threading.Thread(target=self._receive_datagrams, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._is_stopping = True

    def send_datagram(self, datagram):
        """Sends `datagram` unchanged. It is lost if the gateway has disconnected."""
        with suppress(OSError):
            self._socket.send(datagram)

    def send_control(self, message):
        """Sends the JSON object `message` as a control message."""
        self.send_datagram(_CONTROL_TYPE + json.dumps(message).encode())

    def play_audio(self, audio):
        """Sends `audio` in real time, and returns after its last frame."""
        samples = audio.resample(_SAMPLE_RATE).samples
        start_time = time.monotonic()
        self.playback_start_times.append(start_time)
        padding = -len(samples) % _SAMPLES_PER_FRAME
        for index, frame in enumerate(np.pad(samples, (0, padding)).reshape(-1, _SAMPLES_PER_FRAME)):
            time.sleep(max(0, start_time + _FRAME_S * index - time.monotonic()))
            self.send_datagram(_AGENT_AUDIO_TYPE + frame.tobytes())

    def get_caller_speech_end(self):
        """Returns the time of the caller's last audible sample, or None if there was none."""
        for arrival_time, pcm in reversed(self.received_frames.copy()):
            amplitudes = np.abs(np.frombuffer(pcm, "<i2").astype(int))
            audible_indices = np.flatnonzero(amplitudes > _AUDIBLE_AMPLITUDE)
            if len(audible_indices) > 0:
                return arrival_time + (audible_indices[-1] + 1) / _SAMPLE_RATE
        return None

    def wait_for_end_of_turn(self):
        """Blocks until the caller has spoken and then paused."""
        while not self._is_stopping:
            speech_end_time = self.get_caller_speech_end()
            if speech_end_time is not None and time.monotonic() >= speech_end_time + _END_OF_TURN_SILENCE_S:
                return
            time.sleep(_POLL_INTERVAL_S)

    def _receive_datagrams(self):
        while not self._is_stopping:
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as self._socket, suppress(OSError):
                self._socket.connect(self._socket_path)
                while datagram := self._socket.recv(_MAX_DATAGRAM_BYTES):
                    self._handle_datagram(datagram)
            time.sleep(_POLL_INTERVAL_S)

    def _handle_datagram(self, datagram):
        if datagram.startswith(_CALLER_AUDIO_TYPE):
            self.received_frames.append((time.monotonic(), datagram[1:]))
            return
        message = json.loads(datagram[1:])
        self.control_messages.append(message)
        threading.Thread(target=self._on_message, args=(self, message), daemon=True).start()
