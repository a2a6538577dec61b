"""The commands that process many calls: import-calls and recording-intake."""

import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voicetestops.drafting.call_records import iter_records, parse_call
from voicetestops.transcripts.model import TranscriptFormatError

CALL_RECORDS = [
    {"id": "quiet-call", "transcript": "User: Hello\nAI: Hi."},
    {"call_id": "price-call", "tags": ["vip"], "turns": [{"speaker": "caller", "text": "How much is it?"}]},
    {
        "call": {"id": "../risky-call"},
        "transcript": "User: Get me a human, 415-555-0134.\nAI: I guarantee a cure.",
    },
]
VALID_MANIFEST_ROW = {
    "recording_id": "r1",
    "audio_url_private": "https://files.example/a.wav",
    "call_date": "2026-03-01",
    "business_type": "insurance",
    "direction": "inbound",
    "quality": "clear",
    "has_pii": "no",
    "consent_status": "authorized",
    "main_pattern": "pricing",
    "risk_tag": "pii",
    "usefulness": "keep",
    "turn_role_hint": "customer",
    "transcript_status": "none",
    "regression_candidate": "yes",
}

RECORD_KEYS = st.sampled_from(
    ["id", "call", "calls", "tags", "source", "messages", "transcript", "role", "text", "type"]
)
JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(["user", "User: hi", "\ud800", ""]),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(RECORD_KEYS, children),
)
#: Valid records in which some fields are replaced or added. Arbitrary JSON alone is never a valid call.
MUTATED_RECORDS = st.builds(
    dict.__or__, st.sampled_from(CALL_RECORDS), st.dictionaries(RECORD_KEYS, JSON_VALUES, max_size=3)
)


def import_calls(cli, content, *flags):
    """Runs import-calls on a file with `content` (text or bytes), and returns the manifest."""
    Path("export").write_bytes(content if isinstance(content, bytes) else content.encode())
    result = cli("import-calls", "--input", "export", "--out", "manifest.json", "--force", *flags)
    assert result.exit_code == 0, result.stderr
    return json.loads(Path("manifest.json").read_bytes())


def run_recording_intake(cli, *row_overrides):
    """Runs recording-intake on a CSV with a title, a header, and from line 3 one row for each override."""
    rows = [VALID_MANIFEST_ROW.keys()]
    rows += [(VALID_MANIFEST_ROW | override).values() for override in row_overrides]
    Path("recordings.csv").write_text("\ufeffMy list\r\n" + "\r\n".join(map(";".join, rows)))
    return cli("recording-intake", "--input", "recordings.csv")


@pytest.mark.parametrize(
    "export_text",
    [
        pytest.param("\n".join(map(json.dumps, CALL_RECORDS)), id="json_lines"),
        pytest.param(json.dumps(CALL_RECORDS, indent=1), id="array"),
        pytest.param(json.dumps({"records": CALL_RECORDS}), id="envelope"),
    ],
)
def test_calls_are_ranked_by_risk_and_redacted(cli, export_text):
    manifest = import_calls(cli, export_text, "--transcripts", "transcripts", "--summary", "summary.md")
    assert [(entry["id"], entry["riskTags"]) for entry in manifest["selectedCalls"]] == [
        ("[CALL_ID_3]", ["unsupported_promise", "handoff_request", "lead_info_shared"]),
        ("[CALL_ID_2]", ["pricing_question", "vip"]),
        ("[CALL_ID_1]", ["low_signal"]),
    ]
    assert Path("transcripts/CALL_ID_3.txt").read_text().startswith("Customer: Get me a human, [PHONE].")
    assert "-call" not in json.dumps(manifest) + Path("summary.md").read_text()


def test_call_id_with_a_path_separator_is_not_used_as_a_file_name(cli):
    flags = ("--transcripts", "transcripts", "--no-redact", "--risk-only")
    manifest = import_calls(cli, json.dumps(CALL_RECORDS), *flags)
    assert [entry["id"] for entry in manifest["selectedCalls"]] == ["../risky-call", "price-call"]
    assert {path.name for path in Path("transcripts").iterdir()} == {"CALL_ID_3.txt", "price-call.txt"}


def test_one_written_transcript_is_counted_in_the_singular(cli):
    Path("calls.jsonl").write_text(json.dumps({"id": "c1", "transcript": "User: Hi.\nAI: Hello."}))
    result = cli("import-calls", "--input", "calls.jsonl", "--out", "manifest.json", "--transcripts", "calls")
    assert "Wrote 1 transcript in calls" in result.stdout


def test_invalid_and_duplicate_records_are_rejected_individually(cli):
    invalid_lines = [
        b'{"id": ',
        b"\xff\xfe",
        b"7",
        b'{"messages": [3]}',
        b"[" * 9000,
        b'{"transcript": "Kim: a\\nLou: b"}',
    ]
    valid_lines = [json.dumps(record).encode() for record in CALL_RECORDS]
    manifest = import_calls(cli, b"\r\n".join([*invalid_lines, *valid_lines, valid_lines[0]]))
    assert manifest["totalCalls"] == 3
    assert [rejection["index"] for rejection in manifest["rejectedCalls"]] == [0, 1, 2, 3, 4, 5, 9]


@pytest.mark.parametrize("flags", [(), ("--agent-speaker", "Sam")])
def test_rejection_reason_omits_speaker_labels(cli, flags):
    records = [CALL_RECORDS[0], {"transcript": "Kim: a\nLou: b"}]
    manifest = import_calls(cli, json.dumps(records), *flags)
    (rejection,) = manifest["rejectedCalls"]
    assert "--agent-speaker" in rejection["reason"]
    assert "Kim" not in json.dumps(manifest)


def test_ties_depend_on_the_seed_and_not_on_record_order(cli):
    def select_ids(records, seed):
        manifest = import_calls(cli, json.dumps(records), "--seed", seed, "--sample-size", 5, "--no-redact")
        return [entry["id"] for entry in manifest["selectedCalls"]]

    records = [{"id": f"c{index}", "transcript": "User: Hello"} for index in range(30)]
    selected_ids = select_ids(records, "a")
    assert select_ids(records[::-1], "a") == selected_ids
    assert select_ids(records, "b") != selected_ids


def test_any_record_is_parsed_or_rejected_with_a_format_error():
    outcome_counts = Counter()

    @settings(max_examples=200)
    @given(MUTATED_RECORDS | JSON_VALUES)
    def check_document(document):
        for record in iter_records(json.dumps(document)):
            try:
                imported_call = parse_call(record, None)
            except TranscriptFormatError as error:
                outcome_counts["rejected"] += 1
                assert str(error).endswith(".")
                continue
            outcome_counts["accepted"] += 1
            assert imported_call.transcript.turns
            # These go into the manifest, so they must be strings that UTF-8 can encode.
            for text in (imported_call.id or "", *imported_call.tags, *imported_call.metadata.values()):
                assert "\ud800" not in text

    check_document()
    assert outcome_counts["accepted"] >= 20
    assert outcome_counts["rejected"] >= 20


def test_only_kept_candidates_without_errors_are_ready(cli):
    result = run_recording_intake(
        cli, {"quality": "Clear", "has_pii": "FALSE"}, {"recording_id": "r2", "usefulness": "maybe"}
    )
    assert result.exit_code == 0
    assert "Ready: 1" in result.stdout
    assert "| 3 | `r1` |" in result.stdout


@pytest.mark.parametrize(
    ("override", "expected_error"),
    [
        ({"recording_id": "r1"}, "the same recording_id is on line 3"),
        ({"direction": ""}, "direction is missing"),
        ({"quality": VALID_MANIFEST_ROW["audio_url_private"]}, "quality should be one of"),
        ({"call_date": "31/31/2026"}, "should be a date"),
        ({"recording_id": "1.23457E+17"}, "rounded to an exponent"),
        ({"consent_status": "unknown"}, "cannot be kept"),
        ({"quality": "unusable"}, "an unusable recording"),
        ({"usefulness": "discard"}, "a discarded recording"),
    ],
)
def test_row_error_has_a_line_number_and_no_url(cli, override, expected_error):
    result = run_recording_intake(cli, {}, {"recording_id": "r2"} | override)
    assert result.exit_code == 1
    assert "Ready: 1" in result.stdout
    assert "files.example" not in result.stdout
    assert any(line.startswith("- Line 4:") and expected_error in line for line in result.stdout.splitlines())


def test_url_list_counts_as_unreviewed_recordings(cli):
    Path("urls.txt").write_text("https://files.example/1.wav\n\nhttps://files.example/2.wav\n")
    result = cli("recording-intake", "--input", "urls.txt")
    assert result.exit_code == 0
    assert "`maybe` | 2" in result.stdout
    assert "files.example" not in result.stdout


def test_sample_files_of_the_npm_tool_are_accepted(cli, shared_data):
    directory = shared_data / "compat/suites"
    assert (
        "Ready: 2" in cli("recording-intake", "--input", directory / "recording-intake-template.csv").stdout
    )
    manifest = import_calls(cli, (directory / "production-calls/sample-calls.jsonl").read_bytes())
    top_entry = manifest["selectedCalls"][0]
    assert top_entry["provider"] == "vapi"
    assert top_entry["riskTags"][0] == "unsupported_promise"


@pytest.mark.parametrize("call_date", ["3/1/2026", "01.03.2026 14:05", "1-Mar-26", "March 1, 2026", "46082"])
def test_manifest_accepts_the_dates_and_exponents_of_a_spreadsheet(cli, call_date):
    row = VALID_MANIFEST_ROW | {"call_date": call_date, "duration_sec": "1.2E+02"}
    Path("recordings.csv").write_text("\n".join(map(";".join, (row.keys(), row.values()))))
    assert cli("recording-intake", "--input", "recordings.csv").exit_code == 0


def test_call_without_caller_speech_is_tagged(cli):
    manifest = import_calls(cli, json.dumps([{"transcript": "AI: Anyone there?"}, CALL_RECORDS[0]]))
    assert [entry["riskTags"] for entry in manifest["selectedCalls"]] == [
        ["no_caller_speech"],
        ["low_signal"],
    ]


def test_messages_are_merged_into_calls_by_call_id(cli):
    messages = [
        {"call_id": call_id, "speaker_role": role, "transcript": "Good morning."}
        for role in ("caller", "agent")
        for call_id in ("a", "b")
    ]
    manifest = import_calls(cli, "\n".join(map(json.dumps, messages)))
    assert [(entry["customerTurns"], entry["assistantTurns"]) for entry in manifest["selectedCalls"]] == [
        (1, 1)
    ] * 2


def test_export_in_gbk_is_decoded(cli):
    export = json.dumps({"transcript": "客户：洗牙多少钱？\n客服：两百元。"}, ensure_ascii=False)
    import_calls(cli, export.encode("gbk"), "--transcripts", "calls")
    assert "洗牙多少钱" in Path("calls/CALL_ID_1.txt").read_text()
