"""The reader of stored reports, on corrupted input."""

from contextlib import suppress

from hypothesis import given

from tests.reports.samples import make_failure, make_report, make_scenario, make_turn_result, write_reports
from tests.strategies import corrupt_json
from voicetestops.core.errors import SetupError
from voicetestops.reports.json_reader import parse_report

REPORT = make_report(
    make_scenario("price", make_turn_result(0, failures=[make_failure()]), make_turn_result(1))
)
NATIVE_DOCUMENT = REPORT.model_dump(mode="json", exclude_none=True)
#: A report without a format version is read as one of the npm tool's.
NPM_DOCUMENT = {name: value for name, value in NATIVE_DOCUMENT.items() if name != "formatVersion"}


@given(corrupt_json(NATIVE_DOCUMENT) | corrupt_json(NPM_DOCUMENT))
def test_corrupted_baseline_is_usable_or_raises_setup_error(tmp_path_factory, text):
    with suppress(SetupError):
        baseline = parse_report(text.encode(), "--baseline")
        report = make_report(*REPORT.scenarios, baseline=baseline)
        assert len(report.comparison.new) + len(report.comparison.unchanged) == 1
        write_reports(report, tmp_path_factory.getbasetemp())
