"""The digit-sequence scanner, and the filters that select phone numbers from its results."""

from functools import partial
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voicetestops.speech.tts.text_normalization import is_formatted_phone_number
from voicetestops.text.phone_numbers import (
    find_numbers,
    find_phone_numbers,
    has_phone_number,
    has_phone_number_in_url,
    is_national_phone_number,
    scan_written_numbers,
)

find_formatted_numbers = partial(find_numbers, is_match=is_formatted_phone_number)

NORTH_AMERICAN_GROUPS = st.tuples(st.integers(200, 999), st.integers(200, 999), st.integers(1000, 9999))
NORTH_AMERICAN_FORMATS = st.sampled_from(["{}{}{}", "{}-{}-{}", "({}) {}-{}", "{}.{}.{}", "+1 {} {} {}"])
FINDERS = [find_formatted_numbers, find_phone_numbers, scan_written_numbers]


def list_numbers(text, finder):
    return [number.text for number in finder(text)]


@pytest.mark.parametrize(
    ("finder", "text", "expected_numbers"),
    [
        (find_formatted_numbers, "010-12345678 or extension 042", ["010-12345678", "042"]),
        (find_formatted_numbers, "$1200000, 1200000元, 2027-01-07", []),
        (find_formatted_numbers, "415-555-0134 24 hours a day", ["415-555-0134"]),
        (find_formatted_numbers, "(415) 555-0134 4356 County Road", ["(415) 555-0134"]),
        (find_formatted_numbers, "599–1299 or 599 - 1299", []),
        (
            find_phone_numbers,
            "at double five oh one three four two.",
            ["double five oh one three four two"],
        ),
        (find_phone_numbers, "电话幺三八零零幺三 [phone_2]", ["幺三八零零幺三", "[phone_2]"]),
        (find_phone_numbers, "1500-2000 on 2027-01-07", []),
        (find_phone_numbers, "020, 7946, 0958 or 555.0134", ["020, 7946, 0958", "555.0134"]),
        (find_phone_numbers, "4155550134 2027-01-07", ["4155550134"]),
        (find_phone_numbers, "on the 10, 12, 14, 16", []),
        (find_phone_numbers, "seven two one zero eight. seven two one zero eight", []),
        (
            scan_written_numbers,
            "555 [pause 1s] 0134 or １３８－００１３",
            ["555 [pause 1s] 0134", "１３８－００１３"],
        ),
        (scan_written_numbers, "2027-01-07 at 10:30:05 from 192.168.100.200 for 1,200,000.50", []),
    ],
)
def test_filter_selects_numbers(finder, text, expected_numbers):
    assert list_numbers(text, finder) == expected_numbers


@pytest.mark.parametrize(("text", "is_expected"), [("call 555-0134", True), ("1500-2000", False)])
def test_has_phone_number_applies_the_conversation_filter(text, is_expected):
    assert has_phone_number(text) == is_expected


@pytest.mark.parametrize(
    ("url", "is_expected"),
    [
        ("/calls/415-555-0134/a.wav", True),
        ("/calls/13800138000.wav", True),
        ("/calls?to=3,415-555-0134", True),
        ("/calls/a4155550134f.wav", False),
    ],
)
def test_number_in_url_must_not_be_part_of_an_identifier(url, is_expected):
    assert has_phone_number_in_url(url) == is_expected


def test_sequence_has_its_groups_and_separators():
    [number] = scan_written_numbers("call (415) 555-0134")
    assert number.groups == ["415", "555", "0134"]
    assert number.group_lengths == [3, 3, 4]
    assert number.separators == [") ", "-"]


@given(NORTH_AMERICAN_GROUPS, NORTH_AMERICAN_FORMATS, st.sampled_from(FINDERS))
def test_conventional_formats_are_matched_completely(groups, number_format, finder):
    number = number_format.format(*groups)
    assert list_numbers(f"call {number} today", finder) == [number]
    assert list_numbers(f"{number} or {number}!", finder) == [number, number]


@given(st.text("0123456789 -.,:()+$a", max_size=40), st.sampled_from(FINDERS))
def test_written_numbers_are_ordered_and_do_not_overlap(text, finder):
    assert all(first.end <= second.start for first, second in pairwise(finder(text)))


@pytest.mark.parametrize(
    ("digits", "is_valid"),
    [
        ("4155550134", True),
        ("14155550134", True),
        ("8613800138000", True),
        ("5550134", False),
        ("1767225600", False),
    ],
)
def test_national_number_requires_valid_prefix_and_length(digits, is_valid):
    assert is_national_phone_number(digits) == is_valid
