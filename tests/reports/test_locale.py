"""Translation of the HTML report, and the completeness of the locale files."""

import ast
import tomllib
from collections import defaultdict
from pathlib import Path
from string import Formatter

import pytest

import voicetestops
from tests.reports.samples import make_failure
from voicetestops.checks.judges.base import RUBRIC_NAMES
from voicetestops.checks.registry import CHECKS
from voicetestops.core.messages import SEPARATORS, format_message, join_messages
from voicetestops.redaction.report import FLOAT_FORMATS
from voicetestops.reports.html import highlight_quotes
from voicetestops.reports.html.locale import Locale

PACKAGE_DIRECTORY = Path(voicetestops.__file__).parent
ENGLISH = Locale("en")
CHINESE = Locale("zh-CN")


def read_catalog(locale_code):
    return tomllib.loads((PACKAGE_DIRECTORY / f"reports/locales/{locale_code}.toml").read_text("utf-8"))


def parse_placeholders(template):
    """Returns the name, format specification and conversion of each placeholder."""
    return {
        tuple(placeholder) for _, *placeholder in Formatter().parse(template) if placeholder[0] is not None
    }


@pytest.fixture(scope="module")
def message_calls():
    """Maps each message id in the package to the template and the parameter names of each of its calls."""
    calls = defaultdict(list)
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        source = path.read_text("utf-8")
        if "format_message" not in source:
            continue
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("format_message"):
                assert all(isinstance(argument, ast.Constant) for argument in node.args), (path, node.lineno)
                message_id, template = (argument.value for argument in node.args)
                calls[message_id].append((template, {keyword.arg for keyword in node.keywords}))
    return calls


def test_each_message_id_has_one_template(message_calls):
    for message_id, calls in message_calls.items():
        assert len({template for template, _ in calls}) == 1, message_id


def test_each_parameter_is_printed_in_its_template(message_calls):
    """Redaction discards the id of a message whose parameters do not occur in its text."""
    for message_id, calls in message_calls.items():
        for template, names in calls:
            placeholders = parse_placeholders(template)
            assert {name for name, _, _ in placeholders} == names, message_id
            for _, specification, conversion in placeholders:
                assert specification in FLOAT_FORMATS and conversion is None, message_id


def test_chinese_translates_exactly_the_message_ids_in_the_source(message_calls):
    catalog = read_catalog("zh-CN")
    assert catalog["messages"].keys() == message_calls.keys()
    assert catalog["separators"].keys() == SEPARATORS.keys()


@pytest.mark.parametrize("locale_code", ["en", "zh-CN"])
def test_translations_use_the_parameters_of_their_templates(message_calls, locale_code):
    for message_id, translation in read_catalog(locale_code)["messages"].items():
        assert message_id in message_calls
        template, _ = message_calls[message_id][0]
        assert parse_placeholders(translation) == parse_placeholders(template), message_id


def test_both_locales_have_the_same_labels():
    assert ENGLISH.labels.keys() == CHINESE.labels.keys()


def test_every_failure_code_has_advice_and_a_chinese_headline():
    unknown_failure = make_failure("unknown_code")
    for code in {code for check in CHECKS.values() for code in check.codes}:
        failure = make_failure(code, message="something: x")
        for locale in (ENGLISH, CHINESE):
            assert locale.get_advice(failure) != locale.get_advice(unknown_failure), code
        headline = CHINESE.format_headline(failure)
        assert headline.endswith("：x") and not headline[0].isascii(), code


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("unknown_code", "something: x"),
        ("unknown_code", format_message("plugin.unknown", "something: {value}", value="x")),
        ("latency_exceeded", format_message("plugin.unknown", "something: {value}", value="x")),
    ],
)
def test_unknown_code_or_id_falls_back_to_english(code, message):
    failure = make_failure(code, message=message)
    assert CHINESE.format_headline(failure) == "Something: x"
    assert CHINESE.get_advice(failure)


def test_message_without_id_gets_the_headline_of_its_code():
    failure = make_failure("expected_phrase_missing", message="none of the expected phrases was said: 4楼")
    assert CHINESE.format_headline(failure) == "没有说出任何一个预期短语：4楼"


def test_metric_message_without_id_keeps_the_metric_name():
    failure = make_failure("voice_metric_exceeded", message="silenceMs is too high")
    assert CHINESE.format_headline(failure) == "语音指标过高（silenceMs is too high）"


def test_english_locale_replaces_a_metric_headline():
    message = format_message("metric.speech_rate_too_low", "wordsPerMinute is too low")
    failure = make_failure("voice_metric_below_minimum", message=message)
    assert ENGLISH.format_headline(failure) == "The agent spoke too slowly (wordsPerMinute)"


ABSENT = format_message("lead.field_absent", "absent")
TRANSFERRED = format_message("judge.call_transferred", "The call was transferred.")


@pytest.mark.parametrize(
    ("english", "chinese"),
    [
        (
            format_message("phrase.expected_none", "none of {phrases}", phrases='"a", "b"'),
            '一个都不出现："a", "b"',
        ),
        (
            format_message("tool.actual_calls", "calls of {names}", names="{names} absent"),
            "调用了 {names} absent",
        ),
        (
            format_message(
                "lead.inferred_value", "{value}, inferred from {reply}", value=ABSENT, reply='"Hi"'
            ),
            '缺失，根据 "Hi" 推断',
        ),
        (
            format_message("judge.criteria_ignored", "By {rubric}.", rubric=RUBRIC_NAMES["requires_handoff"]),
            "离线评判只依据“须转人工”规则，没有阅读评判标准。",
        ),
        (join_messages([TRANSFERRED, "One.", "Two.", TRANSFERRED]), "电话已转接。One. Two. 电话已转接。"),
        (join_messages([ABSENT, ABSENT], "list"), "缺失，缺失"),
        (format_message("tool.actual_calls", "calls of {renamed}", renamed="book"), "calls of book"),
        ("no tool calls", "no tool calls"),
        ("Unknown words {0}.", "Unknown words {0}."),
    ],
)
def test_messages_are_translated_and_plain_strings_are_not(english, chinese):
    assert ENGLISH.translate_text(english) == english
    assert CHINESE.translate_text(english) == chinese


@pytest.mark.parametrize(
    ("reply", "quotes", "expected"),
    [
        ("We CAN’T\n say <b>", ["can't say"], "We <mark>CAN’T\n say</mark> &lt;b&gt;"),
        ("ﬁne，可以預約", ["预约"], "ﬁne，可以<mark>預約</mark>"),
        ("abc ab", ["ab", "bc"], "<mark>ab</mark><mark>c</mark> <mark>ab</mark>"),
        ("One. Two. Three.", ["one. three"], "<mark>One</mark>. Two. <mark>Three</mark>."),
        ("It is $80", ["eighty dollars", " "], "It is $80"),
    ],
)
def test_normalized_quotes_are_highlighted_in_the_original_reply(reply, quotes, expected):
    assert highlight_quotes(reply, [make_failure(quote=quote) for quote in quotes]) == expected
