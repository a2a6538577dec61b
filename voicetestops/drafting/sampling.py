"""`import-calls`: ranks production calls by risk, and writes a sample of those with the highest risk."""

import asyncio
import heapq
import re
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import get_args

from voicetestops.core.conversation import JsonObject, Source
from voicetestops.core.timestamps import format_timestamp
from voicetestops.drafting import MAX_TEMPLATE_VALUE_LENGTH, TEMPLATE_PACKAGE
from voicetestops.drafting.call_records import (
    ImportedCall,
    RejectedCall,
    iter_exported_calls,
    iter_recorded_calls,
)
from voicetestops.drafting.risk_tags import LOW_SIGNAL, detect_risk_tags_async, sum_tag_weights
from voicetestops.recordings.files import find_recordings, is_recording
from voicetestops.recordings.loading import create_transcribing_analyzer
from voicetestops.redaction.redactor import create_redactor
from voicetestops.reports.templating import render_markdown
from voicetestops.settings.reports import RedactionOptions
from voicetestops.settings.transcripts import TranscriptOptions
from voicetestops.transcripts.model import TranscriptFormatError
from voicetestops.transcripts.reader import prefix_errors_with_path, read_text
from voicetestops.transcripts.writer import format_as_text, redact_transcript
from voicetestops.utils.files import find_input
from voicetestops.utils.output_paths import OutputFile, serialize_data, write_output_files

_MAX_EXPORT_MEGABYTES = 500
#: A call id that is safe as a file name: no path separator as in "../x", and no clash with a surrogate id.
_SAFE_FILE_STEM = re.compile(r"(?!CALL_ID_)\w[\w.-]{0,100}", re.ASCII)


@dataclass(frozen=True, order=True)
class _RankedCall:
    risk_score: int
    #: A hash of the seed and the call's id, so that ties do not depend on the order of the records.
    tiebreaker: bytes
    record_index: int
    call: ImportedCall = field(compare=False)
    tags: list[str] = field(compare=False)

    @property
    def surrogate_id(self) -> str:
        """Derived from the record's index, so it is the same in every sample and locates the record."""
        return f"CALL_ID_{self.record_index + 1}"


@dataclass
class _Ranking:
    #: A min-heap of the highest-ranked calls, at most `sample_size` long.
    top_calls: list[_RankedCall] = field(default_factory=list)
    rejections: list[JsonObject] = field(default_factory=list)
    tag_counts: Counter[str] = field(default_factory=Counter)
    accepted_count: int = 0


@dataclass(frozen=True)
class SampleResult:
    """The counts and the files of one import."""

    accepted_count: int
    selected_count: int
    rejected_count: int
    #: The manifest and, if it was requested, the summary.
    written_paths: list[Path]
    transcript_count: int


@dataclass(frozen=True)
class CallSampler:
    """Samples the calls of one export. The fields are the flags of `import-calls`."""

    input_path: Path
    manifest_path: Path
    summary_path: Path | None
    transcript_directory: Path | None
    sample_size: int
    seed: str
    risk_only: bool
    transcript_options: TranscriptOptions
    #: The language of recordings.
    language: str | None = None

    def write_sample(self, options: RedactionOptions, *, force: bool) -> SampleResult:
        """Writes the manifest, and the summary and the transcripts if their paths are set."""
        input_path = find_input(self.input_path)
        recordings = find_recordings([input_path]) if input_path.is_dir() or is_recording(input_path) else []
        ranking = self._read_ranking(recordings)
        entries = []
        transcript_files = []
        for ranked_call in sorted(ranking.top_calls, reverse=True):
            entry = _build_manifest_entry(ranked_call, options)
            if self.transcript_directory:
                file = _build_transcript_file(ranked_call, self.transcript_directory, options)
                transcript_files.append(file)
                entry["transcriptPath"] = str(file.path)
            entries.append(entry)

        manifest = self._build_manifest(ranking, entries, options)
        files = [OutputFile(self.manifest_path, serialize_data(manifest))]
        if self.summary_path:
            summary = render_markdown(
                "call-sample.md",
                manifest,
                package=TEMPLATE_PACKAGE,
                max_value_length=MAX_TEMPLATE_VALUE_LENGTH,
            )
            files.append(OutputFile(self.summary_path, summary))
        write_output_files([*files, *transcript_files], force=force, inputs=[input_path, *recordings])
        return SampleResult(
            accepted_count=ranking.accepted_count,
            selected_count=len(entries),
            rejected_count=len(ranking.rejections),
            written_paths=[file.path for file in files],
            transcript_count=len(transcript_files),
        )

    def _read_ranking(self, recordings: Sequence[Path]) -> _Ranking:
        options = self.transcript_options
        with prefix_errors_with_path(self.input_path):
            if recordings:
                calls = iter_recorded_calls(recordings, create_transcribing_analyzer(options, self.language))
            else:
                # An invalid byte is replaced, so that it does not invalidate every call in the file.
                calls = iter_exported_calls(
                    read_text(self.input_path, _MAX_EXPORT_MEGABYTES), options.agent_speaker
                )
            ranking = asyncio.run(self._rank_calls(calls))
            if ranking.accepted_count > 0:
                return ranking
            if not ranking.rejections:
                raise TranscriptFormatError("has no call that can be read.")
            first_reason = ranking.rejections[0]["reason"]
            raise TranscriptFormatError(f"has no call that can be read: the first record {first_reason}")

    async def _rank_calls(self, calls: AsyncIterator[ImportedCall | RejectedCall]) -> _Ranking:
        ranking = _Ranking()
        first_index_by_id: dict[str, int] = {}
        indices = count()
        async for call in calls:
            index = next(indices)
            if isinstance(call, RejectedCall):
                ranking.rejections.append({"index": index, "reason": call.reason})
                continue
            if call.id and first_index_by_id.setdefault(call.id, index) != index:
                reason = f"has the same id as the record at index {first_index_by_id[call.id]}."
                ranking.rejections.append({"index": index, "reason": reason})
                continue

            detected_tags = await detect_risk_tags_async(call.transcript)
            tags = list(dict.fromkeys([*detected_tags, *call.tags])) or [LOW_SIGNAL]
            ranking.accepted_count += 1
            ranking.tag_counts.update(tags)
            risk_score = sum_tag_weights(tags)
            if self.risk_only and risk_score == 0:
                continue
            tiebreaker = sha256(f"{self.seed}:{call.id or index}".encode(errors="replace")).digest()
            ranked_call = _RankedCall(risk_score, tiebreaker, index, call, tags)
            if len(ranking.top_calls) < self.sample_size:
                heapq.heappush(ranking.top_calls, ranked_call)
            else:
                heapq.heappushpop(ranking.top_calls, ranked_call)
        return ranking

    def _build_manifest(
        self, ranking: _Ranking, entries: list[JsonObject], options: RedactionOptions
    ) -> JsonObject:
        redactor = create_redactor(options, redact_recording_urls=True)
        return {
            "generatedAt": format_timestamp(datetime.now(UTC)),
            "sourcePath": redactor.redact_text(str(self.input_path)),
            "seed": self.seed,
            "sampleSize": self.sample_size,
            "totalCalls": ranking.accepted_count,
            "selectedCalls": entries,
            "rejectedCalls": ranking.rejections,
            "riskTagCounts": [
                {"tag": redactor.redact_text(tag), "count": tag_count}
                for tag, tag_count in ranking.tag_counts.most_common()
            ],
        }


def _build_manifest_entry(ranked_call: _RankedCall, options: RedactionOptions) -> JsonObject:
    call = ranked_call.call
    transcript = call.transcript
    redactor = create_redactor(options, known_values=transcript.identifiers, redact_recording_urls=True)
    source = call.metadata.get("source")
    return {
        "id": call.id if options.no_redact and call.id else f"[{ranked_call.surrogate_id}]",
        "index": ranked_call.record_index,
        **{name: redactor.redact_text(value) for name, value in call.metadata.items()},
        "source": source if source in get_args(Source) else "unknown",
        "riskTags": [redactor.redact_text(tag) for tag in ranked_call.tags],
        "customerTurns": len(transcript.turns),
        "assistantTurns": sum(1 for turn in (transcript.greeting, *transcript.turns) if turn.agent_rows),
    }


def _build_transcript_file(
    ranked_call: _RankedCall, directory: Path, options: RedactionOptions
) -> OutputFile:
    call = ranked_call.call
    file_stem = ranked_call.surrogate_id
    if options.no_redact and call.id and _SAFE_FILE_STEM.fullmatch(call.id):
        file_stem = call.id
    text = format_as_text(redact_transcript(call.transcript, options))
    return OutputFile(directory / f"{file_stem}.txt", text)
