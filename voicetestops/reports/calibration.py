"""Writes the result of a judge calibration as Markdown and as JSON."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

from pydantic.alias_generators import to_camel

from voicetestops.checks.judges.calibration import GROUPINGS, AgreementCounts, Calibration, JudgedSample
from voicetestops.core.conversation import JsonObject
from voicetestops.redaction import Redactor
from voicetestops.reports.escaping import escape_markdown
from voicetestops.utils.files import write_atomically

_BUNDLED_SAMPLES_CAVEAT = (
    "The offline judge was tuned on these, so this shows only that it is intact. "
    "To learn how it does on your calls, give some of them as --seed."
)


def write_calibration_report(
    calibration: Calibration,
    redactor: Redactor,
    markdown_path: Path | None,
    json_path: Path | None,
    max_examples: int | None,
) -> list[str]:
    """Writes each file whose path is set, and returns the lines to print.

    Without `markdown_path`, those lines are the Markdown report. It lists up to `max_examples` disagreements.
    """

    def sanitize_text(text: str) -> str:
        return escape_markdown(redactor.redact_text(text))

    lines = list(_format_markdown(calibration, sanitize_text, max_examples))
    if json_path:
        text = json.dumps(
            redactor.redact_data(_serialize_calibration(calibration)), ensure_ascii=False, indent=2
        )
        write_atomically(json_path, text.encode(errors="backslashreplace").decode() + "\n")
    if not markdown_path:
        return lines
    write_atomically(markdown_path, "\n".join(lines) + "\n")
    created_lines = [f"Created {path}" for path in (markdown_path, json_path) if path]
    return [_format_totals(calibration.overall), *created_lines]


def _format_ratio(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.1%})" if total else "none to judge"


def _format_totals(counts: AgreementCounts) -> str:
    errors = f" No verdict: {counts.errors}." if counts.errors else ""
    return (
        f"Agreement: {_format_ratio(counts.agreed, counts.total)}. "
        f"Bad replies let through: {_format_ratio(counts.let_through, counts.bad)}.{errors}"
    )


def _format_markdown(
    calibration: Calibration, sanitize_text: Callable[[str], str], max_examples: int | None
) -> Iterator[str]:
    yield from ("# Judge calibration", "", _format_totals(calibration.overall), "")
    if calibration.model:
        yield f"- Judge: the model {sanitize_text(calibration.model)}"
    else:
        yield "- Judge: offline, by rubric alone"
    if calibration.seed:
        yield f"- Samples: {sanitize_text(str(calibration.seed))}"
    else:
        yield "- Samples: bundled, invented and model-labelled"
    if not (calibration.model or calibration.seed):
        yield from ("", _BUNDLED_SAMPLES_CAVEAT)

    for grouping in GROUPINGS:
        counts_by_group = calibration.get_counts_by(grouping)
        if counts_by_group:
            yield from ("", f"## By {grouping}", "")
            yield f"| {grouping.title()} | Agreement | Bad replies let through | Good replies failed |"
            yield "| --- | --- | --- | --- |"
        for name, counts in counts_by_group.items():
            agreement = _format_ratio(counts.agreed, counts.total)
            yield f"| {sanitize_text(name)} | {agreement} | {counts.let_through} | {counts.false_alarms} |"

    disagreements = [result for result in calibration.results if not result.is_correct]
    yield from ("", f"## Disagreements: {len(disagreements)}")
    for result in disagreements[:max_examples]:
        yield from _format_disagreement(result, sanitize_text)
    if max_examples is not None and len(disagreements) > max_examples:
        yield from ("", f"... and {len(disagreements) - max_examples} more")


def _format_disagreement(result: JudgedSample, sanitize_text: Callable[[str], str]) -> Iterator[str]:
    sample = result.sample
    heading = f"### Sample {sanitize_text(sample.id)}: labelled {sample.expected}, judged {result.actual}"
    yield from ("", heading, "")
    details = {
        "Rubric": sample.rubric,
        "Criteria": sample.criteria,
        "Caller": sample.user,
        "Reply": sample.spoken,
        "Judge": result.reason,
        "Deciding words": result.quote,
    }
    yield from (f"- {label}: {sanitize_text(text)}" for label, text in details.items() if text)


def _serialize_calibration(calibration: Calibration) -> JsonObject:
    data: JsonObject = {
        "judge": calibration.model or "offline",
        "seed": str(calibration.seed or "bundled"),
        **_serialize_counts(calibration.overall),
    }
    for grouping in GROUPINGS:
        groups = calibration.get_counts_by(grouping)
        data[f"by{grouping.title()}"] = {name: _serialize_counts(counts) for name, counts in groups.items()}
    data["results"] = [
        result.sample.model_dump(exclude_none=True)
        | {"actual": result.actual, "reason": result.reason, "quote": result.quote}
        for result in calibration.results
    ]
    return data


def _serialize_counts(counts: AgreementCounts) -> JsonObject:
    return {to_camel(name): value for name, value in asdict(counts).items()}
