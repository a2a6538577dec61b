"""The console tables, the HTML page and the JSON of a trend."""

import json
from collections.abc import Iterator, Sequence

from voicetestops.core.timestamps import format_timestamp
from voicetestops.reports.escaping import escape_html_controls
from voicetestops.reports.formatting import format_count, format_percent, format_time
from voicetestops.reports.html.chart import Chart
from voicetestops.reports.html.locale import Locale
from voicetestops.reports.templating import get_html_environment
from voicetestops.reports.trend.runs import RunSummary
from voicetestops.reports.trend.stability import FAILED, MIXED, NO_VERDICT, PASSED, WINDOW_SIZE, Trend

#: The number of latest runs in a scenario's history, and in the console's table.
_HISTORY_LENGTH = 20
_MAX_CONSOLE_SCENARIOS = 30
_MAX_PAGE_SCENARIOS = 500
_MAX_TIME_LABEL_COUNT = 4
_STATUS_CLASSES = {
    "newly_broken": "solid",
    "broken": "failed",
    "flaky": "error",
    "no_verdict": "skipped",
    "fixed": "passed",
    "removed": "skipped",
    "stable": "passed",
}
_OUTCOME_CLASSES = {PASSED: "passed", FAILED: "failed", MIXED: "error", NO_VERDICT: "skipped"}


def format_trend_tables(trend: Trend) -> Iterator[str]:
    """Yields the lines of a table of the latest runs, and of one of the scenarios that are not stable."""
    if len(trend.runs) > _HISTORY_LENGTH:
        yield f"The last {_HISTORY_LENGTH} of {len(trend.runs):,} runs:"
    run_rows = [
        [
            format_time(run.started_at),
            *_format_run_cells(run),
            ("no verdict" if run.outcome == "error" else run.outcome)
            + (", partial" if run.is_partial else ""),
            run.source,
        ]
        for run in trend.runs[-_HISTORY_LENGTH:]
    ]
    headings = ["Started (UTC)", "Pass rate", "Passed", "Latency p50", "Latency p95", "Gate", "Report"]
    yield from _align_columns([headings, *run_rows], number_columns=range(1, 5))
    yield ""
    yield from _format_scenario_table(trend)
    counts = [f"{count:,} {status.replace('_', ' ')}" for status, count in trend.status_counts.items()]
    size = f"{format_count(len(trend.scenarios), 'scenario')} in {format_count(len(trend.runs), 'run')}"
    yield f"{size}: {', '.join(counts) or 'no results'}."
    if trend.agent_count > 1:
        yield f"The runs called {trend.agent_count} different addresses, so a change may be between agents."


def render_trend_page(trend: Trend, locale_code: str) -> str:
    """Returns the HTML page."""
    locale = Locale(locale_code)
    template = get_html_environment().get_template("trend.html")
    page = template.render(
        trend=trend,
        locale=locale,
        labels=locale.labels,
        status=_get_overall_status(trend),
        charts=_build_charts(trend.runs, locale),
        history_indices=_list_history_indices(trend),
        run_times=[format_time(run.started_at) for run in trend.runs],
        format_run_cells=_format_run_cells,
        max_scenario_count=_MAX_PAGE_SCENARIOS,
        outcome_classes=_OUTCOME_CLASSES,
        status_classes=_STATUS_CLASSES,
        window_size=WINDOW_SIZE,
    )
    return escape_html_controls(page)


def render_trend_json(trend: Trend) -> str:
    """Returns every run and every scenario as JSON."""
    runs = [
        {
            "file": run.source,
            "startedAt": format_timestamp(run.started_at),
            "outcome": run.outcome,
            "partial": run.is_partial,
            "passed": run.pass_count,
            "failed": run.verdict_count - run.pass_count,
            "latency": run.latency.model_dump() if run.latency else None,
        }
        for run in trend.runs
    ]
    scenarios = [
        {
            "suite": scenario.suite,
            "id": scenario.id,
            "status": scenario.status,
            "passed": scenario.recent_count - scenario.recent_failure_count,
            "failed": scenario.recent_failure_count,
            "failingSince": format_timestamp(scenario.failing_since) if scenario.failing_since else None,
        }
        for scenario in trend.scenarios
    ]
    return json.dumps({"formatVersion": 1, "runs": runs, "scenarios": scenarios}, indent=2) + "\n"


def _format_scenario_table(trend: Trend) -> Iterator[str]:
    scenarios = [scenario for scenario in trend.scenarios if scenario.status not in ("stable", "removed")]
    if not scenarios:
        return
    history_indices = _list_history_indices(trend)
    rows = [
        [
            scenario.status.replace("_", " "),
            scenario.format_history(history_indices),
            f"{scenario.recent_failure_count} of {scenario.recent_count}",
            format_time(scenario.failing_since) if scenario.failing_since else "-",
            f"{scenario.suite} / {scenario.id}" if trend.has_several_suites else scenario.id,
        ]
        for scenario in scenarios[:_MAX_CONSOLE_SCENARIOS]
    ]
    yield from _align_columns(
        [["Status", "History", "Failed", "Since", "Scenario"], *rows], number_columns=[2]
    )
    if len(scenarios) > len(rows):
        yield f"and {len(scenarios) - len(rows):,} more"
    yield (
        f"History, oldest first: {PASSED} passed, {FAILED} failed, {MIXED} some repeats failed, "
        f"{NO_VERDICT} no verdict. Status and Failed cover the last {WINDOW_SIZE} runs with a verdict."
    )
    yield ""


def _align_columns(rows: Sequence[Sequence[str]], number_columns: Sequence[int]) -> Iterator[str]:
    """Only the last column may have text from a report, whose characters need not be one cell wide."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(width) if index in number_columns else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(cells).rstrip()


def _format_run_cells(run: RunSummary) -> list[str]:
    """Returns the pass rate, the pass count, and the p50 and p95 latency."""
    pass_rate = run.pass_rate
    latencies = [f"{run.latency.p50_ms} ms", f"{run.latency.p95_ms} ms"] if run.latency else ["-", "-"]
    percentage = "-" if pass_rate is None else format_percent(pass_rate)
    return [percentage, f"{run.pass_count} / {run.verdict_count}", *latencies]


def _list_history_indices(trend: Trend) -> range:
    return range(len(trend.runs))[-_HISTORY_LENGTH:]


def _get_overall_status(trend: Trend) -> str:
    counts = trend.status_counts
    if counts["newly_broken"] or counts["broken"]:
        return "failed"
    if counts["flaky"]:
        return "error"
    return "passed" if trend.runs[-1].verdict_count and not counts["no_verdict"] else "skipped"


def _build_charts(runs: Sequence[RunSummary], locale: Locale) -> list[Chart]:
    is_one_day = runs[0].started_at.date() == runs[-1].started_at.date()
    x_labels = [run.started_at.strftime("%H:%M" if is_one_day else "%m-%d") for run in runs]
    pass_percentages = [None if (rate := run.pass_rate) is None else 100 * rate for run in runs]
    latencies = {
        "p50": [run.latency.p50_ms if run.latency else None for run in runs],
        "p95": [run.latency.p95_ms if run.latency else None for run in runs],
    }
    title = locale.labels["pass_rate"]
    charts = [Chart(title, x_labels, {title: pass_percentages}, "%", _MAX_TIME_LABEL_COUNT)]
    if any(run.latency for run in runs):
        charts.append(Chart(locale.labels["latency"], x_labels, latencies, "ms", _MAX_TIME_LABEL_COUNT))
    return charts
