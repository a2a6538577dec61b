"""A `Connection` for protocols that have no media clock, such as audio over a WebSocket."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from voicetestops.audio.buffer import AUDIBLE_AMPLITUDE, SPEECH_SAMPLE_RATE, AudioBuffer, Samples
from voicetestops.audio.speakerphone import SpeakerphoneEcho
from voicetestops.transports.base import (
    Answered,
    AudioDiscarded,
    AudioFrame,
    ConnectionEvent,
    Ended,
    get_loop_time,
)
from voicetestops.transports.send_clock import get_send_clock

logger = logging.getLogger(__name__)

FRAME_MS = 20
FRAME_S = FRAME_MS / 1000
#: A send clock that lags by more than this restarts from the current time instead of catching up.
_MAX_CATCH_UP_S = 0.2
#: Any timer can fire this late.
_MAX_NORMAL_LAG_S = 0.003
#: Silent frames that are sent within this of their schedule are reported as one, which costs less.
_MAX_MERGED_JITTER_S = 0.03
_MAX_MERGED_FRAME_COUNT = 50
_SILENCE: Samples = np.zeros(_MAX_MERGED_FRAME_COUNT * round(FRAME_S * SPEECH_SAMPLE_RATE), np.int16)

#: The samples of one received frame, and the uncertainty of its timestamp in seconds.
type _QueuedFrame = tuple[Samples, float]
#: Receives whether the audio before it was discarded instead of played out.
type PlayoutCallback = Callable[[bool], None]


class PacedConnection:
    """Sends one frame every 20 ms, and plays out received audio in real time, however fast it arrives.

    A subclass implements `send_frame`, `send_dtmf` and `hang_up`, and passes on what its protocol receives:

    - the answer to `mark_answered`, which starts the send clock;
    - decoded audio to `receive_audio`;
    - a hang-up, a rejection or a closed socket to `mark_ended`;
    - a `DtmfReceived`, `Transferred`, `ProtocolViolation` or `CallNote` to `report_event`.

    This class creates the `Answered`, `AudioFrame` and `Ended` events and their timestamps. Construct it
    and call its methods on the event loop only; from another thread, use `loop.call_soon_threadsafe`.
    """

    no_audio_hint = ""
    #: Whether audio that arrives before the answer is played out from the answer on, instead of ignored.
    queues_early_audio = False

    def __init__(self, rate: int) -> None:
        """`rate` is the sample rate of all frames in both directions: 8000 or 16000."""
        self.rate = rate
        #: Overwrite this if dialing began before the connection was constructed.
        self.opened_at = get_loop_time()
        #: True from the answer until the call ends.
        self.is_active = False
        #: True once either party has ended the call.
        self.has_ended = False
        self._samples_per_frame = round(FRAME_S * rate)
        self._events: list[ConnectionEvent] = []
        self._unsent_samples: Samples = np.zeros(0, np.int16)
        self._silent_frame: Samples = np.zeros(self._samples_per_frame, np.int16)
        #: The event of the latest sent frames, while they are silent and it has not been polled.
        self._sent_silence: AudioFrame | None = None
        #: Received frames, and the callbacks to run when playout reaches their position.
        self._playout_queue: deque[_QueuedFrame | PlayoutCallback] = deque()
        self._queued_sample_count = 0
        self._next_playout_time = self._next_send_time = get_loop_time()
        self._echo: SpeakerphoneEcho | None = None
        self._send_clock = get_send_clock()
        self._get_loop_time = asyncio.get_running_loop().time

    # Implemented by a subclass.

    def send_frame(self, frame: Samples) -> None:
        """Encodes and sends 20 ms of mono 16-bit PCM, which is all zeros while nothing is playing.

        A timer calls this from the answer until the call ends. It must neither block nor raise, so put the
        frame in a queue if the socket is asynchronous. It must not modify `frame`.
        """
        raise NotImplementedError

    def send_frames(self, frames: Sequence[Samples]) -> None:
        """Sends the frames that are due, which are several only after a lag. One write would cost less."""
        for frame in frames:
            self.send_frame(frame)

    async def send_dtmf(self, digit: str) -> None:
        """Sends one DTMF digit. Needed only by suites that have `dtmf` turns."""
        raise NotImplementedError(f"{type(self).__name__} cannot send DTMF.")

    async def hang_up(self) -> None:
        """Calls `mark_ended(is_local=True)`, and sends the protocol's hang-up message if there is one.

        This can be called again after the call has ended, which `has_ended` shows.
        """
        raise NotImplementedError

    # The rest of `Connection`.

    def poll_events(self) -> list[ConnectionEvent]:
        """Returns the events since the previous poll."""
        self._advance_playout()
        events, self._events, self._sent_silence = self._events, [], None
        return events

    async def play(self, audio: AudioBuffer) -> None:
        """Replaces the unsent audio with `audio`, resampled to `rate`."""
        self._unsent_samples = audio.resample(self.rate).samples

    async def stop(self) -> None:
        """Discards the unsent audio."""
        self._unsent_samples = self._unsent_samples[:0]

    def start_echo(self, echo: SpeakerphoneEcho) -> None:
        """Implements `SupportsEcho`."""
        self._echo = echo

    # Called by a subclass.

    def report_event(self, event: ConnectionEvent) -> None:
        """Adds `event` to the result of the next poll."""
        self._events.append(event)
        if self._echo and isinstance(event, AudioFrame) and event.direction == "in":
            self._echo.add_received(event.timestamp, event.samples)

    def mark_answered(self) -> None:
        """Reports `Answered` and starts the send clock, which sends the first frame at once. Call it once."""
        self.is_active = True
        self._next_playout_time = self._next_send_time = get_loop_time()
        self.report_event(Answered(get_loop_time()))
        if (send_time := self._send_due_frames()) is not None:
            self._send_clock.add_sender(send_time, self._send_due_frames)
        logger.debug("Call answered")

    def mark_ended(self, rejection: Exception | None = None, *, is_local: bool = False) -> None:
        """Stops the send clock and discards queued audio, as a phone would. Later calls have no effect.

        Reports `Ended` unless the hang-up is local. `rejection` states why the call was not answered.
        """
        if self.has_ended:
            return
        self.discard_queued_audio()
        self.is_active = False
        self.has_ended = True
        if not is_local:
            self.report_event(Ended(get_loop_time(), rejection=rejection))
        logger.debug("Call ended by the %s party", "local" if is_local else "remote")

    @property
    def queued_s(self) -> float:
        """The duration of the received audio that has not been played out yet."""
        return self._queued_sample_count / self.rate

    def receive_audio(self, samples: Samples, max_queued_s: float = math.inf) -> None:
        """Queues mono 16-bit PCM at `rate`, of any length, for playout after the audio already queued.

        Call it as soon as the audio arrives, since that sets its timestamp. Audio after the end is
        ignored. The oldest frames are dropped while the queue exceeds `max_queued_s`.
        """
        if self.has_ended or not (self.is_active or self.queues_early_audio):
            return
        if self._playout_queue:
            self._advance_playout()
        now = self._get_loop_time()
        lag_s = self._send_clock.measure_lag(now) if self.is_active else 0
        # The audio may have waited in the socket for as long as the lag. Assume the midpoint.
        uncertainty_s = lag_s / 2
        if lag_s > _MAX_NORMAL_LAG_S and self._next_playout_time >= now - lag_s - FRAME_S:
            # Any underrun began during the lag. A gap would delay all the rest of a continuous stream.
            uncertainty_s = max(uncertainty_s, now - self._next_playout_time)
        elif not self._playout_queue:
            self._next_playout_time = max(self._next_playout_time, now - uncertainty_s)
        frame_size = self._samples_per_frame
        if len(samples) == frame_size:
            self._playout_queue.append((samples, uncertainty_s))
        else:
            for start in range(0, len(samples), frame_size):
                self._playout_queue.append((samples[start : start + frame_size], uncertainty_s))
        self._queued_sample_count += len(samples)
        if self._queued_sample_count > max_queued_s * self.rate:
            self._discard_entries(lambda: self.queued_s > max_queued_s)

    def call_after_playout(self, callback: PlayoutCallback) -> None:
        """Calls `callback` once all audio received so far has been played out or discarded."""
        self._playout_queue.append(callback)
        self._advance_playout()

    def discard_queued_audio(self) -> None:
        """Discards the received audio that has not been played out, and runs the pending callbacks."""
        self._advance_playout()
        self._discard_entries(lambda: bool(self._playout_queue))

    def _discard_entries(self, should_discard: Callable[[], bool]) -> None:
        """Removes the oldest entries while `should_discard` is true, and reports if any was audible."""
        was_audible = False
        while should_discard():
            frame = self._pop_playout_entry(is_discarded=True)
            was_audible = was_audible or (frame is not None and int(frame[0].max()) > AUDIBLE_AMPLITUDE)
        if was_audible:
            self.report_event(AudioDiscarded(get_loop_time()))

    def _pop_playout_entry(self, *, is_discarded: bool) -> _QueuedFrame | None:
        """Removes the oldest entry. Returns it if it is a frame, and runs it if it is a callback."""
        entry = self._playout_queue.popleft()
        if callable(entry):
            entry(is_discarded)
            return None
        samples, _ = entry
        self._queued_sample_count -= len(samples)
        return entry

    def _advance_playout(self) -> None:
        queue, now = self._playout_queue, self._get_loop_time()
        while queue and self._next_playout_time <= now:
            if not (self.is_active or callable(queue[0])):
                return
            if frame := self._pop_playout_entry(is_discarded=False):
                samples, uncertainty_s = frame
                self.report_event(AudioFrame("in", self._next_playout_time, samples, uncertainty_s))
                self._next_playout_time += len(samples) / self.rate

    def _take_unsent_frame(self) -> Samples:
        frame = self._unsent_samples[: self._samples_per_frame]
        self._unsent_samples = self._unsent_samples[self._samples_per_frame :]
        if len(frame) < self._samples_per_frame:
            frame = np.concatenate((frame, self._silent_frame[len(frame) :]))
        return frame

    def _report_sent_silence(self, now: float) -> None:
        if event := self._sent_silence:
            sample_count = len(event.samples)
            is_on_schedule = abs(now - event.timestamp - sample_count / self.rate) <= _MAX_MERGED_JITTER_S
            if is_on_schedule and sample_count < len(_SILENCE):
                event.samples = _SILENCE[: sample_count + self._samples_per_frame]
                return
        self._sent_silence = AudioFrame("out", now, self._silent_frame)
        self._events.append(self._sent_silence)

    def _send_due_frames(self) -> float | None:
        """Returns when the next frame is due, or None if the call has ended."""
        if not self.is_active:
            return None
        now = self._get_loop_time()
        if now - self._next_send_time > _MAX_CATCH_UP_S:
            self._next_send_time = now
        frames: list[Samples] = []
        while not frames or self._next_send_time <= now:
            if len(self._unsent_samples):
                frame, self._sent_silence = self._take_unsent_frame(), None
                self._events.append(AudioFrame("out", now, frame))
            else:
                frame = self._silent_frame
                self._report_sent_silence(now)
            frames.append(self._echo.mix(self._next_send_time, frame) if self._echo else frame)
            self._next_send_time += FRAME_S
        self.send_frames(frames)
        if self._playout_queue:
            self._advance_playout()
        return self._next_send_time
