"""The audio sources and waveforms of the HTML report, and the offsets of turns and failures in them."""

import logging
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from voicetestops.core.conversation import CallRecord, JsonObject
from voicetestops.core.errors import SetupError
from voicetestops.core.results import WHOLE_CALL_INDEX, Failure, ScenarioResult, TurnResult

if TYPE_CHECKING:
    from soundfile import SoundFile

logger = logging.getLogger(__name__)

#: About two hours of calls. A larger page is slow to open, so further recordings are linked instead.
_MAX_EMBEDDED_BYTES = 40_000_000
_MAX_THREAD_COUNT = 8
_TICK_INTERVALS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800)
_MAX_TICK_INTERVAL_S = 3600
_MAX_TICK_COUNT = 8
#: The end of the time axis has no ticks, because their labels would overflow.
_LABELED_AXIS_RATIO = 0.96


@dataclass(frozen=True)
class Timeline:
    """The waveforms and the audio source of one call."""

    duration_ms: int
    #: One SVG path per channel, the caller's first. Each is `width` user units wide.
    waveform_paths: list[str]
    width: int
    #: A data URL or a relative link. None if audio must not be in the page.
    source: str | None

    def get_percent(self, offset_ms: int) -> float:
        """Returns `offset_ms` as a percentage of the duration, clamped to 0-100."""
        return round(100 * min(max(offset_ms / self.duration_ms, 0), 1), 2)

    @property
    def ticks(self) -> list[tuple[int, str]]:
        """The offset in milliseconds and the label of each tick on the time axis."""
        axis_s = self.duration_ms * _LABELED_AXIS_RATIO / 1000
        intervals_s = (interval for interval in _TICK_INTERVALS_S if axis_s / interval < _MAX_TICK_COUNT)
        offsets_s = range(0, int(axis_s) + 1, next(intervals_s, _MAX_TICK_INTERVAL_S))
        return [(offset_s * 1000, f"{offset_s // 60}:{offset_s % 60:02}") for offset_s in offsets_s]


@dataclass(frozen=True)
class _OpenRecording:
    path: str
    file: SoundFile
    #: Closes `file`.
    stack: ExitStack
    duration_ms: int
    is_embedded: bool
    is_agent_left: bool


class AudioSources:
    """Embeds or links the audio of the page at `page_path`. Without `embed`, only HTTP URLs are kept."""

    def __init__(self, page_path: Path, *, embed: bool) -> None:
        self.embed = embed
        self._page_directory = page_path.resolve().parent
        self._embedded_bytes = 0
        #: By the `id` of a run.
        self._timelines: dict[int, Timeline | None] = {}

    def load_timelines(self, runs: Iterable[ScenarioResult]) -> None:
        """Draws and encodes the recordings of `runs` in parallel. The first have priority for embedding."""
        calls = {id(run): run.call for run in runs if run.call and run.call.recording}
        if not calls:
            return
        thread_count = min(_MAX_THREAD_COUNT, os.process_cpu_count() or 1)
        with ThreadPoolExecutor(thread_count) as executor:
            # The buffer bounds the number of open files.
            recordings = map(self._open_recording, calls.values())
            timelines = executor.map(self._read_timeline, recordings, buffersize=2 * thread_count)
            self._timelines = dict(zip(calls, timelines, strict=True))

    def get_timeline(self, run: ScenarioResult) -> Timeline | None:
        """Returns the loaded timeline of the run's recording, or None if it has no readable recording."""
        return self._timelines.get(id(run))

    def _open_recording(self, call: CallRecord) -> _OpenRecording | None:
        """Also decides whether to embed it, which depends on the recordings before it."""
        path = call.recording
        if not (path and os.path.isfile(path)):  # noqa: PTH113 (it never raises)
            return None
        stack = ExitStack()
        try:
            from voicetestops.recordings.decoding import open_recording
            from voicetestops.reports.html import recording

            file = stack.enter_context(open_recording(Path(path)))
        except (ImportError, SetupError) as error:  # Shards may be merged without the voice extra.
            logger.debug("Cannot load the recording %s: %s", path, error)
            return None
        duration_ms = file.frames * 1000 // file.samplerate
        total_bytes = self._embedded_bytes + recording.estimate_data_url_length(duration_ms)
        is_embedded = self.embed and total_bytes <= _MAX_EMBEDDED_BYTES
        if is_embedded:
            self._embedded_bytes = total_bytes
        return _OpenRecording(path, file, stack, duration_ms, is_embedded, call.agent_channel == "left")

    def _read_timeline(self, opened: _OpenRecording | None) -> Timeline | None:
        if opened is None:
            return None
        from voicetestops.reports.html import recording

        try:
            with opened.stack:
                if opened.file.frames < recording.BAR_COUNT:
                    return None
                waveform_paths = recording.draw_waveforms(opened.file)
                source = recording.encode_data_url(opened.file) if opened.is_embedded else None
        except SetupError as error:
            logger.debug("Cannot read the recording %s: %s", opened.path, error)
            return None
        if self.embed and not source:
            source = self._get_relative_url(opened.path)
        if opened.is_agent_left:
            waveform_paths.reverse()
        return Timeline(opened.duration_ms, waveform_paths, recording.BAR_COUNT, source)

    def get_reply_url(self, audio: JsonObject) -> str | None:
        """Returns the URL in a reply's `audio`. The agent supplied it, so only audio schemes are allowed."""
        url = audio.get("url")
        if not isinstance(url, str) or not url.isprintable():
            return None
        prefix = url[: len("data:audio/")].lower()
        if prefix.startswith(("https://", "http://")):
            return url
        if self.embed and prefix.startswith("data:audio/"):
            return url
        if self.embed and prefix.startswith("file:///"):
            return self._get_relative_url(unquote(url[len("file://") :]))
        return None

    def _get_relative_url(self, path: str) -> str:
        return quote(os.path.relpath(path.replace("\0", ""), self._page_directory), errors="replace")


def get_reply_span(turn: TurnResult) -> tuple[int, int] | None:
    """Returns the start and end of the reply in the recording, in milliseconds, if they are known."""
    audio = turn.audio or {}
    start_ms = audio.get("startMs")
    duration_ms = audio.get("durationMs")
    if isinstance(start_ms, int) and isinstance(duration_ms, int):
        return start_ms, start_ms + duration_ms
    return None


def compute_turn_offsets(run: ScenarioResult) -> dict[int, int]:
    """Maps each turn index to its start in milliseconds: the end of the previous reply, or the barge-in."""
    events = run.call.timeline if run.call else None
    overlap_starts_ms = [event.start_ms for event in events or [] if event.kind == "overlap"]
    offsets_ms = {}
    reply_start_ms = reply_end_ms = 0
    for turn in run.turn_results:
        if turn.status != "skipped":
            later_overlaps_ms = [start_ms for start_ms in overlap_starts_ms if start_ms > reply_start_ms]
            offsets_ms[turn.index] = min([reply_end_ms, *later_overlaps_ms])
        if span := get_reply_span(turn):
            reply_start_ms, reply_end_ms = span
    return offsets_ms


def get_failure_offset(failure: Failure, turn: TurnResult, turn_offsets_ms: dict[int, int]) -> int:
    """Returns the failure's offset in milliseconds, or else that of the reply, or else that of the turn.

    For a check on the whole call, it is that of the turn with the caller's value, or else of the last turn.
    """
    if failure.at_ms is not None:
        return failure.at_ms
    if turn.index == WHOLE_CALL_INDEX:
        # Its own offset is the end of the call, where there is nothing to hear.
        traced_indices = [trace.caller.turn_index for trace in failure.value_traces or () if trace.caller]
        offsets_ms = {index: offset for index, offset in turn_offsets_ms.items() if index != WHOLE_CALL_INDEX}
        last_offset_ms = max(offsets_ms.values(), default=0)
        return min(
            (offsets_ms[index] for index in traced_indices if index in offsets_ms), default=last_offset_ms
        )
    span = get_reply_span(turn)
    return span[0] if span else turn_offsets_ms.get(turn.index, 0)
