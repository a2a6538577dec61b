"""Plays and receives audio on a `Connection`, for the caller and for the demo agent alike."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.audio.echo import EchoSuppressor
from voicetestops.audio.impairment import Impairment
from voicetestops.audio.track import Track
from voicetestops.audio.vad import Segment, VadSegmenter
from voicetestops.audio.vad_model import VadModel
from voicetestops.call.batched_analysis import get_batch_analyzer
from voicetestops.call.poll_scheduler import PollScheduler, get_poll_scheduler
from voicetestops.call.recording import (
    CallerTurn,
    CallRecording,
    SampleRange,
    TimeSpan,
    list_speech_ranges,
)
from voicetestops.call.stalls import StallMonitor
from voicetestops.core.conversation import JsonObject
from voicetestops.core.errors import REDUCE_LOAD_HINT, AgentError, RunnerStallError
from voicetestops.transports.base import (
    Answered,
    AudioDiscarded,
    AudioFrame,
    CallNote,
    Connection,
    DtmfReceived,
    Ended,
    HoldChanged,
    ProtocolViolation,
    Transferred,
    get_loop_time,
)
from voicetestops.transports.paced_connection import PacedConnection

logger = logging.getLogger(__name__)

#: Among many calls, a wait that starts this soon after a poll uses that poll's events.
_MAX_POLL_AGE_S = 0.01
#: A packet that is this late counts as lost.
_MAX_PACKET_DELAY_S = 0.1
#: Covers what a codec or a late packet adds to the duration of played audio.
_PLAYBACK_TAIL_S = 0.08
#: Gaps in sent speech that add up to this could make the remote party take its turn.
_MAX_PLAYBACK_GAPS_S = 0.3
_PLAYBACK_START_TIMEOUT_S = 5
#: The VAD may need this long to classify a sound that has just started.
VAD_DECISION_DELAY_S = 0.3
#: baresip loses DTMF digits that come faster.
_DTMF_INTERVAL_S = 0.2
#: With added noise, this much digital silence marks the start of speech in the sent audio.
_START_MARKER_S = 0.06
_MAX_NOTE_COUNT = 200
#: A wait outlasts its timeout by up to this during a stall, since what it waits for may be unread.
_MAX_STALL_EXTENSION_S = 15


class Call:
    """The live state of one call. It advances only while one of its methods polls the connection."""

    def __init__(
        self, connection: Connection, vad_model: VadModel, impairment: Impairment | None = None
    ) -> None:
        self.connection = connection
        self.sent = Track(connection.rate, connection.opened_at)
        self.received = Track(connection.rate, connection.opened_at)
        #: Its output is `received` without the echo of what `say` has played.
        self.echo_suppressor = EchoSuppressor(connection.rate)
        self.vad_model = vad_model
        self.speech = VadSegmenter(vad_model, connection.rate)
        #: When the remote party had the call on hold. A hold in progress ends at infinity.
        self.holds: list[TimeSpan] = []
        self.answered_at: float | None = None
        self.sip_status: int | None = None
        #: Set if the remote party hung up or rejected the call.
        self.ended: Ended | None = None
        self.transfer: Transferred | None = None
        #: Set if the local party hung up.
        self.hung_up_at: float | None = None
        self.received_dtmf: list[DtmfReceived] = []
        self.sent_dtmf: list[tuple[str, TimeSpan]] = []
        #: Remarks as text, and the remote party's control messages as objects.
        self.notes: list[str | JsonObject] = []
        #: Receives the speech in progress at each short pause in it, including the last.
        self.on_speech_pause: Callable[[Segment], object] | None = None
        self._reported_segment: Segment | None = None
        #: The start of the speech in progress, and the number of segments.
        self._logged_speech_state: tuple[int | None, int] = (None, 0)
        self._stall_monitor = StallMonitor()
        #: When the latest poll of `wait_until` read the connection, and when it had analyzed the audio.
        self._poll_time = self._poll_end_time = -math.inf
        self._discard_times: list[float] = []
        self._impairment = impairment
        self._adds_noise = bool(impairment and impairment.is_noisy)

    @property
    def is_over(self) -> bool:
        """Whether either party has hung up, or the remote party has asked for a transfer."""
        return bool(self.ended or self.transfer or self.hung_up_at)

    @property
    def is_held(self) -> bool:
        """Whether the remote party has the call on hold, and so receives no audio."""
        return bool(self.holds) and self.holds[-1].end == math.inf

    @property
    def resume_time(self) -> float:
        """When the latest hold or runner stall that is over ended, or minus infinity."""
        spans = (*self.holds[-2:], *self._stall_monitor.stalls[-1:])
        return max((span.end for span in spans if span.end < math.inf), default=-math.inf)

    @property
    def end_time(self) -> float:
        """When the call ended, or the current time if it has not."""
        if event := self.transfer or self.ended:
            return event.timestamp
        return self.hung_up_at or get_loop_time()

    @property
    def is_mid_word(self) -> bool:
        """Whether the latest received audio is speech, and not a pause within a segment."""
        speech = self.speech
        return (
            speech.speech_start_index is not None and speech.voiced_end_index >= speech.processed_sample_count
        )

    def get_sample_index(self, time: float) -> int:
        """Returns the index of the sample at `time`."""
        return round((time - self.connection.opened_at) * self.received.rate)

    def to_recording(self, caller_turns: Iterable[CallerTurn]) -> CallRecording:
        """Returns the call so far. It shares the audio tracks, and excludes a segment in progress."""
        return CallRecording(
            start_time=self.connection.opened_at,
            end_time=self.end_time,
            sent=self.sent,
            received=self.received,
            activity=self.speech.get_result(),
            caller_turns=tuple(caller_turns),
            sent_dtmf=tuple(self.sent_dtmf),
            agent_hung_up=self.ended is not None,
            transfer_target=self.transfer.target if self.transfer else None,
            holds=tuple(TimeSpan(hold.start, min(hold.end, self.end_time)) for hold in self.holds),
            stalls=tuple(self._stall_monitor.stalls),
            poll_delays=tuple(self._stall_monitor.poll_delays),
            discard_times=tuple(self._discard_times),
        )

    async def wait_until(self, condition: Callable[[], bool], timeout_s: float) -> bool:
        """Polls until `condition` is true. Returns False if the call ends or `timeout_s` passes first."""
        due_time = get_loop_time()
        deadline = due_time + timeout_s
        scheduler = get_poll_scheduler()
        with scheduler.count_call():
            # A turn starts with several waits in a row, which must not each wait for a batch.
            is_current = scheduler.is_batching and due_time - self._poll_end_time < _MAX_POLL_AGE_S
            while True:
                if not is_current:
                    await self._poll(scheduler)
                    self._stall_monitor.record_poll_delay(due_time, self._poll_end_time)
                is_current, poll_time = False, self._poll_time
                if condition():
                    return True
                end_time = deadline + _MAX_STALL_EXTENSION_S * self._stall_monitor.is_recovering(poll_time)
                if self.is_over or poll_time >= end_time:
                    return False
                now = get_loop_time()
                sleep_s = max(0, min(end_time - now, scheduler.interval_s))
                due_time = now + sleep_s
                await asyncio.sleep(sleep_s)

    async def _poll(self, scheduler: PollScheduler) -> None:
        if scheduler.is_batching and isinstance(self.connection, PacedConnection):
            await scheduler.wait_for_admission()
        poll_time = get_loop_time()
        if scheduler.is_batching:
            await self._process_events_in_batches()
        else:
            self.process_events()
        self._poll_time, self._poll_end_time = poll_time, get_loop_time()

    async def poll_during[Result](self, work: Awaitable[Result]) -> Result:
        """Returns the result of `work`, and polls meanwhile. It outlasts the end of the call."""
        task = asyncio.ensure_future(work)
        try:
            await asyncio.sleep(0)  # Work that needs no wait costs no poll interval.
            await self.wait_until(task.done, math.inf)
            return await task
        finally:
            task.cancel()

    async def sleep(self, duration_s: float) -> None:
        """Polls for `duration_s`, or until the call ends."""
        await self.wait_until(lambda: False, duration_s)

    def process_events(self) -> None:
        """Applies the connection's pending events. Raises AgentError on a protocol violation."""
        if not self.is_over:
            self._finish_poll(self._apply_events())

    async def _process_events_in_batches(self) -> None:
        if self.is_over:
            return
        violation = self._apply_events()
        if not (violation or self.is_over):
            analyzer = get_batch_analyzer(self.vad_model, self.received.rate)
            suppressor = self.echo_suppressor
            await analyzer.advance_echo_suppressor(
                suppressor,
                lambda: suppressor.advance_until_search(
                    self.sent.samples, self.received.samples, self.speech.noise_level
                ),
            )
            await analyzer.advance_vad(self.speech, suppressor.samples)
            if analyzer.is_ready:
                self._report_speech()
                return
        self._finish_poll(violation)

    def _apply_events(self) -> str | None:
        """Does all of a poll up to the analysis of its audio, and returns the first protocol violation."""
        violation = None
        poll_time = get_loop_time()
        for event in self.connection.poll_events():
            match event:
                case AudioFrame():  # A pattern with fields would double the cost of a frame.
                    self._add_frame(event)
                case AudioDiscarded(timestamp):
                    self._discard_times.append(timestamp)
                case HoldChanged(timestamp, True) if not self.is_held:
                    self.holds.append(TimeSpan(timestamp, math.inf))
                    self._stall_monitor.suspend()
                case HoldChanged(timestamp, False) if self.is_held:
                    self.holds[-1] = TimeSpan(self.holds[-1].start, timestamp)
                case Answered(timestamp, sip_status):
                    self.answered_at, self.sip_status = timestamp, sip_status
                case Ended() if not self.transfer:
                    self.ended = event
                    self.sip_status = self.sip_status or event.sip_status
                case Transferred():
                    self.transfer = self.transfer or event
                case DtmfReceived():
                    self.received_dtmf.append(event)
                    logger.debug("Received a DTMF digit")
                case CallNote(content) if len(self.notes) < _MAX_NOTE_COUNT:
                    self.notes.append(content)
                case ProtocolViolation(message):
                    violation = violation or message
        # A connection behind a jitter buffer reports each frame that long after its timestamp.
        receive_delay_s = getattr(self.connection, "receive_delay_s", 0)
        self.received.fill_until(poll_time - _MAX_PACKET_DELAY_S - receive_delay_s)
        self._stall_monitor.record_poll(self.end_time if self.is_over else poll_time)
        return violation

    def _add_frame(self, frame: AudioFrame) -> None:
        if frame.direction == "in":
            self.received.add(frame.timestamp, frame.samples, frame.uncertainty_s)
            return
        self.sent.add(frame.timestamp, frame.samples, frame.uncertainty_s)
        if self.answered_at is not None and not self.is_held:
            self._stall_monitor.record_sent_audio(frame.timestamp, len(frame.samples) / self.sent.rate)

    def _finish_poll(self, violation: str | None) -> None:
        self._suppress_echo(is_final=False)
        self._detect_speech()
        if self.is_over:
            logger.debug("The remote party ended the call (transfer: %s).", self.transfer is not None)
            self.finish_segment()
        if violation:
            raise AgentError(violation)

    def finish_segment(self) -> None:
        """Ends the received speech segment that is in progress, if there is one."""
        self._suppress_echo(is_final=True)
        self._detect_speech()
        self.speech.finish(self.echo_suppressor.samples)

    def _suppress_echo(self, *, is_final: bool) -> None:
        self.echo_suppressor.advance(
            self.sent.samples, self.received.samples, self.speech.noise_level, is_final=is_final
        )

    def _detect_speech(self) -> None:
        self.speech.advance(self.echo_suppressor.samples)
        self._report_speech()

    def _report_speech(self) -> None:
        speech_start_index, segment_count = self._logged_speech_state
        self._logged_speech_state = self.speech.speech_start_index, len(self.speech.segments)
        if len(self.speech.segments) > segment_count:
            logger.debug("Agent speech ended at %.2f s", self.speech.segments[-1].end / self.received.rate)
        if self.speech.speech_start_index not in (None, speech_start_index):
            logger.debug(
                "Agent speech started at %.2f s", (self.speech.speech_start_index or 0) / self.received.rate
            )
        segment = self.speech.paused_segment
        if self.on_speech_pause and segment and segment != self._reported_segment:
            self._reported_segment = segment
            self.on_speech_pause(segment)

    def mark_hung_up(self) -> None:
        """Ends the call's timeline now, without signalling the remote party."""
        if not self.is_over:
            self.hung_up_at = get_loop_time()
            logger.debug("The caller hangs up")
        self.finish_segment()

    async def hang_up(self) -> None:
        """Ends the call."""
        self.process_events()
        self.mark_hung_up()
        await self.connection.hang_up()

    async def send_dtmf(self, digits: str, hold_timeout_s: float) -> TimeSpan | None:
        """Sends `digits`, and returns when. Returns None if the call ends or a hold exceeds its timeout."""
        start = end = get_loop_time()
        for index, digit in enumerate(digits):
            await self.sleep(_DTMF_INTERVAL_S if index else 0)
            await self.wait_until(lambda: not self.is_held, hold_timeout_s)
            if self.is_over or self.is_held:
                return None
            end = get_loop_time()
            await self.connection.send_dtmf(digit)
            logger.debug("Sent DTMF digit %d of %d", index + 1, len(digits))
        span = TimeSpan(start, end)
        self.sent_dtmf.append((digits, span))
        return span

    async def start_noise(self) -> None:
        """Starts the impairment's background noise, if it has any."""
        if self._adds_noise:
            await self.play(AudioBuffer(np.zeros(0, np.int16), self.connection.rate))

    async def play(self, audio: AudioBuffer) -> None:
        """Starts playing `audio`, and does not wait for its end."""
        await self.connection.play(self._apply_impairment(audio))

    async def stop(self) -> None:
        """Stops playback. Background noise continues."""
        if self._adds_noise:
            await self.start_noise()
        else:
            await self.connection.stop()

    async def say(self, audio: AudioBuffer, should_stop: Callable[[], bool] = bool) -> TimeSpan | None:
        """Plays trimmed `audio` to its end, and returns when it was sent.

        Returns None if the call ends, is put on hold, or `should_stop` returns True first.
        Raises RunnerStallError if it was sent late or with long gaps.
        """
        impaired = self._apply_impairment(audio)
        marker_length = round(_START_MARKER_S * self.sent.rate) if self._adds_noise else 0
        self.process_events()
        if self.is_over or self.is_held:
            return None
        first_index, hold_count = len(self.sent.samples), len(self.holds)
        self.echo_suppressor.expect_echo(self.get_sample_index(get_loop_time() + audio.duration_s))
        await self.connection.play(AudioBuffer(np.pad(impaired.samples, (marker_length, 0)), impaired.rate))

        logger.debug("Caller speech started, of %.2f s", audio.duration_s)

        def is_aborted() -> bool:
            return len(self.holds) > hold_count or should_stop()

        segment = await self._wait_for_playback(audio.duration_s, first_index, marker_length, is_aborted)
        logger.debug("Caller speech ended")
        if is_aborted() and not self.is_over:
            await self.stop()
            return None
        if segment:
            return TimeSpan.from_segment(self.sent, segment)
        if self.is_over:
            return None
        raise RunnerStallError(
            f"The event loop stalled, and the caller's speech was not sent in time. {REDUCE_LOAD_HINT}"
        )

    async def _wait_for_playback(
        self, duration_s: float, first_index: int, marker_length: int, is_aborted: Callable[[], bool]
    ) -> Segment | None:
        """Returns where the played speech lies in the sent track, or None if it was not sent intact."""
        sent = self.sent

        async def wait_unless_aborted(condition: Callable[[], bool], timeout_s: float) -> bool:
            await self.wait_until(lambda: is_aborted() or condition(), timeout_s)
            return not is_aborted() and condition()

        def find_audible_indices() -> NDArray[np.intp]:
            return sent.find_audible_after_pause(first_index, marker_length * 2 // 3)

        if not await wait_unless_aborted(lambda: len(find_audible_indices()) > 0, _PLAYBACK_START_TIMEOUT_S):
            return None
        start_index = int(find_audible_indices()[0])
        end_index = start_index + round((duration_s + _PLAYBACK_TAIL_S) * sent.rate)

        def is_fully_sent() -> bool:
            return len(sent.samples) > end_index + sent.count_filled_samples(start_index, end_index)

        if not await wait_unless_aborted(is_fully_sent, duration_s + _PLAYBACK_START_TIMEOUT_S):
            return None
        gap_length = sent.count_filled_samples(start_index, end_index)
        if gap_length >= _MAX_PLAYBACK_GAPS_S * sent.rate:
            return None
        if self._adds_noise:  # The noise hides the end of the speech.
            return Segment(start_index, start_index + gap_length + round(duration_s * sent.rate))
        return Segment(start_index, int(find_audible_indices()[-1]) + 1)

    def _apply_impairment(self, audio: AudioBuffer) -> AudioBuffer:
        return self._impairment.apply(audio.resample(self.connection.rate)) if self._impairment else audio

    def has_been_silent(self, duration_s: float) -> bool:
        """Returns whether the last `duration_s` of processed audio has no speech, stall or end of a hold."""
        speech = self.speech
        if speech.speech_start_index is not None or self._stall_monitor.is_recovering(get_loop_time()):
            return False
        last_speech_index = speech.segments[-1].end - 1 if speech.segments else 0
        processed_until = self.received.get_timestamp(speech.processed_sample_count)
        silence_s = processed_until - max(self.received.get_timestamp(last_speech_index), self.resume_time)
        if speech.has_recent_sound:
            silence_s -= VAD_DECISION_DELAY_S
        return silence_s >= duration_s

    def extract_speech(self, segments: Iterable[Segment]) -> AudioBuffer:
        """Returns the received audio of `segments`, with some context and without long pauses."""
        return self.extract_ranges(list_speech_ranges(self.to_recording(()), segments))

    def extract_ranges(self, ranges: Iterable[SampleRange]) -> AudioBuffer:
        """Concatenates the given ranges of the received audio, without echo."""
        samples = self.echo_suppressor.samples
        return AudioBuffer(np.concatenate([samples[start:end] for start, end in ranges]), self.received.rate)
