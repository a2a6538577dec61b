"""Renders the HTML report, a single file that needs no network access."""

import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from html import escape

from markupsafe import Markup

from voicetestops.core.results import WHOLE_CALL_INDEX, Failure, Report, ScenarioResult
from voicetestops.reports.differences import find_mismatch
from voicetestops.reports.escaping import escape_html_controls
from voicetestops.reports.html.audio_timeline import (
    AudioSources,
    compute_turn_offsets,
    get_failure_offset,
    get_reply_span,
)
from voicetestops.reports.html.locale import Locale
from voicetestops.reports.html.overview import Overview
from voicetestops.reports.templating import get_html_environment, read_html_asset
from voicetestops.settings.reports import ReportOptions
from voicetestops.text.normalization import normalize_characters, normalize_text

_FRAGMENTS_PER_CHUNK = 2000


def render_html(
    report: Report,
    locale_code: str,
    options: ReportOptions,
    format_rerun_command: Callable[[ScenarioResult], str],
) -> Iterator[str]:
    """Returns the page in chunks, so that a large page is never entirely in memory."""
    locale = Locale(locale_code)
    script = read_html_asset("report.js")
    template = get_html_environment().get_template("report.html")
    overview = Overview(report)
    audio_sources = AudioSources(options.html_report, embed=options.embed_audio)
    audio_sources.load_timelines(run for displayed in overview.displayed_runs for run in displayed.runs)
    stream = template.stream(
        report=report,
        overview=overview,
        locale=locale,
        labels=locale.labels,
        audio_sources=audio_sources,
        whole_call_index=WHOLE_CALL_INDEX,
        is_redacted=not options.no_redact,
        style=read_html_asset("page.css") + read_html_asset("scenario.css"),
        script=script,
        script_digest=b64encode(sha256(script.encode()).digest()).decode(),
        compute_turn_offsets=compute_turn_offsets,
        encode_json=json.JSONEncoder(ensure_ascii=False).encode,
        find_mismatch=find_mismatch,
        format_rerun_command=format_rerun_command,
        get_failure_offset=get_failure_offset,
        get_reply_span=get_reply_span,
        highlight_quotes=highlight_quotes,
    )
    stream.enable_buffering(_FRAGMENTS_PER_CHUNK)
    return map(escape_html_controls, stream)


def highlight_quotes(reply: str, failures: Sequence[Failure]) -> Markup:
    """Returns `reply` as escaped HTML, with each occurrence of a failure's quote in a <mark> element."""
    spans = [
        span for failure in failures if failure.quote for span in _find_quote_spans(reply, failure.quote)
    ]
    parts = []
    offset = 0
    for start, end in sorted(spans):
        if end > offset:
            start = max(start, offset)
            parts.append(escape(reply[offset:start], quote=False))
            parts.append(f"<mark>{escape(reply[start:end], quote=False)}</mark>")
            offset = end
    parts.append(escape(reply[offset:], quote=False))
    return Markup("".join(parts))


def _find_quote_spans(reply: str, quote: str) -> Iterator[tuple[int, int]]:
    """Searches the normalized reply, since a quote is normalized, and yields offsets in `reply`."""
    source_offsets: Sequence[int]
    if reply.isascii():
        normalized_reply = reply.lower()
        source_offsets = range(len(reply))
    else:
        expansions = [normalize_characters(character) for character in reply]
        normalized_reply = "".join(expansions)
        source_offsets = [offset for offset, expansion in enumerate(expansions) for _ in expansion]
    normalized_quote = normalize_text(quote).strip()
    # The quote of a repetition failure joins sentences that need not be adjacent in the reply.
    phrases = [normalized_quote] if normalized_quote in normalized_reply else normalized_quote.split(". ")
    for phrase in phrases:
        if words := phrase.split():
            for match in re.finditer(r"\W+".join(map(re.escape, words)), normalized_reply):
                yield source_offsets[match.start()], source_offsets[match.end() - 1] + 1
