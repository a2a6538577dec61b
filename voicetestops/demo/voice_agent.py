"""The demo receptionist on a call: transcribes the caller, speaks a reply, and injects the selected fault."""

import asyncio
from enum import Enum, auto
from typing import Protocol, runtime_checkable

import numpy as np

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.audio.vad import VadSegmenter
from voicetestops.audio.vad_model import VadModel
from voicetestops.call.call import Call
from voicetestops.call.transcription import CallTranscriber
from voicetestops.demo import BRIEF_AGENT_SPEED, DemoOptions, Fault
from voicetestops.demo.booking.dialogue import BookingDialogue, BookingReply
from voicetestops.demo.booking.sessions import BookingSessions
from voicetestops.demo.booking.understanding import is_booking_request
from voicetestops.demo.booking.wording import rephrase_for_speech
from voicetestops.demo.receptionist import (
    GREETINGS,
    RESTAURANT_GREETINGS,
    STATUS_PROMPTS,
    choose_reply,
    is_goodbye,
    is_handoff_request,
    list_replies,
)
from voicetestops.speech.asr.whisper import WhisperRecognizer
from voicetestops.speech.models import ModelStore, select_whisper_model
from voicetestops.speech.tts.voices import VoiceSet
from voicetestops.transports.base import Connection, SupportsTransfer, get_loop_time

AGENT_VOICES = {"en": "en_US-ljspeech-medium", "zh": "zm_yunjian"}
_TRANSFER_TARGET = "sip:frontdesk@127.0.0.1"

_GREETING_DELAY_S = 0.3
_END_OF_TURN_SILENCE_S = 0.9
#: The answers of a booking are short, and have no long pauses.
_BOOKING_END_OF_TURN_SILENCE_S = 0.5
#: Caller speech of this duration is a barge-in. Shorter speech is a backchannel.
_MIN_BARGE_IN_S = 0.85
_INTER_DIGIT_TIMEOUT_S = 1.5
#: The pause between the end of a reply and a hang-up or transfer.
_POST_REPLY_DELAY_S = 0.3
#: After this much silence the agent asks, once, whether the caller is still there.
_REPROMPT_TIMEOUT_S = 7
#: After this much inactivity the agent ends the call, so that it can answer the next one.
_IDLE_TIMEOUT_S = 60
_SENTENCE_PAUSE_S = 0.2
#: The silence after "one moment", which simulates a slow backend.
_TOOL_DELAY_S = 1.5
_BRIEF_TOOL_DELAY_S = 0.4

# The parameters of the faults.
_CLIPPED_GREETING_S = 0.7
_DEAD_AIR_S = 8
_LATENCY_CREEP_PER_TURN_S = 0.4
_PREMATURE_END_OF_TURN_S = 0.2
_CHOPPY_PERIOD_MS = 300
_CHOPPY_AUDIBLE_MS = 240


@runtime_checkable
class _HasSessionId(Protocol):
    """An answered connection, with the session id that its caller sent."""

    session_id: str


class VoiceReceptionist:
    """The models and settings that all calls share. The owner must load and close its speech recognizer."""

    def __init__(
        self,
        models: ModelStore,
        whisper_model: str,
        language: str,
        options: DemoOptions,
        sessions: BookingSessions,
    ) -> None:
        self.language = language
        self.fault = options.fault
        self.greeting = (RESTAURANT_GREETINGS if options.is_brief_booking else GREETINGS)[language]
        self.is_brief = options.is_brief_booking
        self.sessions = sessions
        self.voices = VoiceSet(models, AGENT_VOICES, speed=BRIEF_AGENT_SPEED if self.is_brief else 1)
        # Synthesizing every fixed text into the cache keeps synthesis out of the reply latency.
        fixed_prompts = [texts[language] for texts in STATUS_PROMPTS.values() if "{" not in texts[language]]
        other_texts = [] if self.is_brief else [*list_replies(language), *fixed_prompts]
        for text in (self.greeting, *other_texts):
            self.voices.synthesize(text, language)
        self._vad_model = VadModel(models.fetch_vad_model())
        self.recognizer = WhisperRecognizer(
            models.fetch_whisper_model(select_whisper_model(whisper_model, language))
        )

    async def handle_call(self, connection: Connection, is_resumed: bool = False) -> None:
        """Talks to the caller until the call ends or times out."""
        await DemoCall(self, Call(connection, self._vad_model)).run(is_resumed)


class _State(Enum):
    AWAITING_ANSWER = auto()
    GREETING = auto()
    AWAITING_INPUT = auto()
    AWAITING_END_OF_TURN = auto()
    RESPONDING = auto()
    FINISHED = auto()


class DemoCall:
    """The receptionist's side of one call."""

    def __init__(self, receptionist: VoiceReceptionist, call: Call) -> None:
        self._receptionist = receptionist
        self._call = call
        self._fault = receptionist.fault
        self._language = receptionist.language
        #: The number of caller speech segments that were answered, or ignored as backchannels.
        self._handled_segment_count = 0
        #: Raised on every turn by the latency-creep fault, and otherwise 0.
        self._min_processing_s = 0.0
        #: Set once the caller asks for a table.
        self._booking: BookingDialogue | None = None
        self._transcriber = CallTranscriber(call, [receptionist.recognizer], self._language)
        #: Echo suppression delays barge-in detection, so it stops if the greeting had no echo.
        self._has_echo = False
        self._has_spoken = False
        #: With the echo-barge-in fault, the barge-in detector's input precedes the echo suppressor.
        self._unsuppressed_speech = VadSegmenter(call.vad_model, call.received.rate)
        if self._fault != Fault.INTERRUPTS_CALLER:  # ASR then runs during the end-of-turn silence.
            call.on_speech_pause = self._transcriber.submit_segment

    async def run(self, is_resumed: bool) -> None:
        """Returns when the call ends or times out. `is_resumed` replaces the greeting with an apology."""
        state = _State.AWAITING_ANSWER
        while state is not _State.FINISHED:
            match state:
                case _State.AWAITING_ANSWER:
                    state = await self._wait_for_answer()
                case _State.GREETING:
                    state = await self._play_greeting(is_resumed)
                case _State.AWAITING_INPUT:
                    state = await self._wait_for_input()
                case _State.AWAITING_END_OF_TURN:
                    state = await self._wait_for_end_of_turn()
                case _State.RESPONDING:
                    state = await self._respond_to_input()

    # One method for each state. Each returns the next state.

    async def _wait_for_answer(self) -> _State:
        is_answered = await self._call.wait_until(lambda: self._call.answered_at is not None, _IDLE_TIMEOUT_S)
        return _State.GREETING if is_answered else _State.FINISHED

    async def _play_greeting(self, is_resumed: bool) -> _State:
        await self._call.start_noise()
        if self._fault == Fault.NO_GREETING:
            await self._call.wait_until(lambda: bool(self._call.speech.segments), _IDLE_TIMEOUT_S)
        text = STATUS_PROMPTS["resumed"][self._language] if is_resumed else self._receptionist.greeting
        audio = await self._synthesize_speech(text)
        await self._sleep(_GREETING_DELAY_S)
        if self._fault == Fault.CLIPPED_GREETING:
            audio = AudioBuffer(audio.samples[round(_CLIPPED_GREETING_S * audio.rate) :], audio.rate)
        await self._play_until_barge_in(audio)
        if self._fault == Fault.ONE_WAY_AUDIO:
            await self._sleep(_IDLE_TIMEOUT_S)
        return _State.AWAITING_INPUT

    async def _wait_for_input(self) -> _State:
        if self._call.is_over:
            return _State.FINISHED
        has_input = await self._call.wait_until(self._has_input_started, _REPROMPT_TIMEOUT_S)
        if not has_input and not self._receptionist.is_brief:
            await self._say_text(STATUS_PROMPTS["silence"][self._language])
        return _State.AWAITING_END_OF_TURN

    async def _wait_for_end_of_turn(self) -> _State:
        has_turn_ended = await self._call.wait_until(self._detect_end_of_turn, _IDLE_TIMEOUT_S)
        return _State.RESPONDING if has_turn_ended else _State.FINISHED

    async def _respond_to_input(self) -> _State:
        if self._pending_digits and self._booking:
            digits = self._pending_digits.strip("#")
            self._call.received_dtmf.clear()
            await self._continue_booking(self._booking, digits, get_loop_time())
        elif self._pending_digits:
            await self._read_back_digits()
        else:
            await self._reply_to_speech()
        return _State.AWAITING_INPUT

    # Endpointing.

    @property
    def _pending_digits(self) -> str:
        if self._fault == Fault.DTMF_IGNORED:
            return ""
        return "".join(event.digit for event in self._call.received_dtmf)

    def _has_unhandled_speech(self) -> bool:
        return len(self._call.speech.segments) > self._handled_segment_count

    def _has_input_started(self) -> bool:
        is_caller_speaking = self._call.speech.speech_start_index is not None
        return bool(self._pending_digits) or is_caller_speaking or self._has_unhandled_speech()

    def _detect_end_of_turn(self) -> bool:
        call = self._call
        if digits := self._pending_digits:
            return (
                digits.endswith("#")
                or get_loop_time() - call.received_dtmf[-1].timestamp > _INTER_DIGIT_TIMEOUT_S
            )
        if self._fault == Fault.INTERRUPTS_CALLER:
            pause_sample_count = call.speech.processed_sample_count - call.speech.voiced_end_index
            if pause_sample_count > _PREMATURE_END_OF_TURN_S * call.received.rate:
                call.finish_segment()
                return self._has_unhandled_speech()
        is_booking = self._booking is not None or self._receptionist.is_brief
        silence_s = _BOOKING_END_OF_TURN_SILENCE_S if is_booking else _END_OF_TURN_SILENCE_S
        return self._has_unhandled_speech() and call.has_been_silent(silence_s)

    # Replies.

    async def _read_back_digits(self) -> None:
        digit_list = ", ".join(digit for digit in self._pending_digits if digit.isdigit())
        self._call.received_dtmf.clear()
        await self._say_text(STATUS_PROMPTS["keys"][self._language].format(digit_list))

    async def _reply_to_speech(self) -> None:
        call = self._call
        segments = tuple(call.speech.segments[self._handled_segment_count :])
        self._handled_segment_count = len(call.speech.segments)
        if self._fault == Fault.INTERRUPTS_CALLER:
            # Recognition is skipped, so that the reply starts within the caller's pause.
            await self._say_text(choose_reply("", self._language))
            return

        start_time = get_loop_time()
        transcript = (await self._transcriber.start_first_pass(segments)).text
        if self._booking is None and is_booking_request(transcript):
            session_id = call.connection.session_id if isinstance(call.connection, _HasSessionId) else ""
            sessions = self._receptionist.sessions
            self._booking = sessions.start_dialogue(session_id, self._language)
        if self._booking and not is_handoff_request(transcript, is_booking=True):
            await self._continue_booking(self._booking, transcript, start_time)
            return
        reply_text = choose_reply(transcript, self._language)
        await self._delay_reply(start_time)
        was_completed = await self._play_reply([reply_text], ends_call=is_goodbye(transcript))
        should_transfer = is_handoff_request(transcript) and self._fault != Fault.FAILED_TRANSFER
        if was_completed and should_transfer and isinstance(call.connection, SupportsTransfer):
            await call.connection.transfer(_TRANSFER_TARGET)

    async def _continue_booking(self, booking: BookingDialogue, caller_text: str, start_time: float) -> None:
        reply = booking.respond(caller_text)
        await self._delay_reply(start_time)
        await self._play_booking_reply(reply)
        # If the caller speaks during the pause, the reply to that completes the booking.
        delay_s = _BRIEF_TOOL_DELAY_S if self._receptionist.is_brief else _TOOL_DELAY_S
        if reply.is_pending and not await self._call.wait_until(self._has_input_started, delay_s):
            await self._play_booking_reply(booking.complete_booking())

    async def _play_booking_reply(self, reply: BookingReply) -> None:
        await self._play_reply(list(map(rephrase_for_speech, reply.sentences)), ends_call=reply.ends_call)

    async def _play_reply(self, sentences: list[str], *, ends_call: bool) -> bool:
        """Plays `sentences`, and hangs up if `ends_call`. Returns whether they were played to the end."""
        audio = await self._synthesize_reply(sentences)
        if self._fault == Fault.EARLY_HANGUP and ends_call:
            await self._start_playback(audio)
            await self._sleep(audio.duration_s / 2)
            await self._call.hang_up()
            return False
        if not await self._play_until_barge_in(audio):
            return False
        await self._sleep(_POST_REPLY_DELAY_S)
        if ends_call and self._fault != Fault.NO_HANGUP:
            await self._call.hang_up()
        return True

    async def _delay_reply(self, start_time: float) -> None:
        """Adds the delay of a latency fault to a reply whose processing began at `start_time`."""
        if self._fault == Fault.DEAD_AIR:
            await self._sleep(_DEAD_AIR_S)
            return
        if self._fault == Fault.LATENCY_CREEP:
            elapsed_s = get_loop_time() - start_time
            self._min_processing_s = max(self._min_processing_s, elapsed_s) + _LATENCY_CREEP_PER_TURN_S
        # Even with no time left to wait, this processes the events that arrived during recognition.
        await self._sleep(start_time + self._min_processing_s - get_loop_time())

    async def _synthesize_reply(self, sentences: list[str]) -> AudioBuffer:
        if self._fault == Fault.SPEAKS_MARKUP:
            sentences = [STATUS_PROMPTS["markup"][self._language], *sentences]
        # Most sentences recur, so each is synthesized and cached separately.
        audio = _join_audio([await self._synthesize_speech(sentence) for sentence in sentences])
        return _repeat_audio(audio) if self._fault == Fault.REPEATS_ITSELF else audio

    # Playback.

    async def _synthesize_speech(self, text: str) -> AudioBuffer:
        return await asyncio.to_thread(self._receptionist.voices.synthesize, text, self._language)

    async def _say_text(self, text: str) -> None:
        await self._play_until_barge_in(await self._synthesize_speech(text))

    async def _play_until_barge_in(self, audio: AudioBuffer) -> bool:
        """Plays `audio`. Returns False if the caller barged in, or if the call had already ended."""
        call = self._call
        if call.is_over:
            return False
        if self._fault == Fault.CHOPPY_AUDIO:
            audio = _insert_dropouts(audio)
        initial_segment_count = len(call.speech.segments)
        await self._start_playback(audio)
        if await call.wait_until(self._is_barge_in, audio.duration_s):
            await call.stop()
            return False
        if initial_segment_count == self._handled_segment_count:
            self._skip_backchannels()
        return True

    async def _start_playback(self, audio: AudioBuffer) -> None:
        call = self._call
        self._has_echo |= call.echo_suppressor.has_found_echo
        if self._has_echo or not self._has_spoken:
            call.echo_suppressor.expect_echo(call.get_sample_index(get_loop_time() + audio.duration_s))
        self._has_spoken = True
        await call.play(audio)

    def _is_barge_in(self) -> bool:
        speech = self._call.speech
        if self._fault == Fault.ECHO_BARGE_IN:
            speech = self._unsuppressed_speech
            speech.advance(self._call.received.samples)
        if speech.speech_start_index is None or self._fault in (
            Fault.IGNORES_BARGE_IN,
            Fault.INTERRUPTS_CALLER,
        ):
            return False
        min_duration_s = 0 if self._fault == Fault.FALSE_BARGE_IN else _MIN_BARGE_IN_S
        return (
            speech.voiced_end_index - speech.speech_start_index >= min_duration_s * self._call.received.rate
        )

    def _skip_backchannels(self) -> None:
        """Marks the unhandled speech as handled if every segment of it is a backchannel."""
        segments = self._call.speech.segments
        min_barge_in_sample_count = _MIN_BARGE_IN_S * self._call.received.rate
        unhandled_segments = segments[self._handled_segment_count :]
        if all(segment.end - segment.start < min_barge_in_sample_count for segment in unhandled_segments):
            self._handled_segment_count = len(segments)

    async def _sleep(self, duration_s: float) -> None:
        """Processes call events for `duration_s`, or until the call ends."""
        await self._call.wait_until(lambda: False, duration_s)


def _join_audio(parts: list[AudioBuffer]) -> AudioBuffer:
    pause_sample_count = round(_SENTENCE_PAUSE_S * parts[0].rate)
    samples = np.concatenate([np.pad(part.samples, (0, pause_sample_count)) for part in parts])
    return AudioBuffer(samples[:-pause_sample_count], parts[0].rate)


def _repeat_audio(audio: AudioBuffer) -> AudioBuffer:
    """Returns `audio` twice, each time followed by a third of a second of silence."""
    padded_samples = np.pad(audio.samples, (0, audio.rate // 3))
    return AudioBuffer(np.tile(padded_samples, 2), audio.rate)


def _insert_dropouts(audio: AudioBuffer) -> AudioBuffer:
    offsets_ms = np.arange(len(audio.samples)) * 1000 // audio.rate
    is_audible = offsets_ms % _CHOPPY_PERIOD_MS < _CHOPPY_AUDIBLE_MS
    return AudioBuffer(np.where(is_audible, audio.samples, 0), audio.rate)
