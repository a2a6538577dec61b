"""Phrase and pattern matching on ASR transcripts."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from tests.peers.command import expect_phrases, forbid_pattern, make_check
from voicetestops.checks.asr_escalation import contains_phrase, needs_fallback_asr
from voicetestops.checks.registry import AnyCheck
from voicetestops.text.matching.canonicalization import list_variants
from voicetestops.text.matching.hypothesis_voting import describe_rejection
from voicetestops.text.matching.phrase_search import describe_match

# Independent of the table in text/numbers.py, which these tests exercise.
WORDS_BELOW_TWENTY = (  # noqa: SIM905
    "zero one two three four five six seven eight nine "
    "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
).split()
TENS_WORDS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
TIMES = st.tuples(st.integers(1, 12), st.integers(1, 59))
TRANSCRIPT_FRAGMENTS = ["1", "20", "can't", "oh", "point", "may", *"$%.: -一万点半块周不"]


def convert_to_words(number):
    for scale, scale_word, connective in ((1000, "thousand", " "), (100, "hundred", " and ")):
        quotient, remainder = divmod(number, scale)
        if quotient:
            words = f"{convert_to_words(quotient)} {scale_word}"
            return words + connective + convert_to_words(remainder) if remainder else words
    if number < 20:
        return WORDS_BELOW_TWENTY[number]
    return f"{TENS_WORDS[number // 10]}-{WORDS_BELOW_TWENTY[number % 10]}".removesuffix("-zero")


def filter_matching_phrases(phrases, transcript):
    return [phrase for phrase in phrases if contains_phrase(phrase, transcript)]


@pytest.mark.parametrize(
    ("transcript", "matching_phrases", "non_matching_phrases"),
    [
        ("It is $15, paid now.", ["fifteen dollars", "15 dollar", "$15.00", "15"], ["$50", "$1", "£15", "5"]),
        ("It is $1.50.", ["one dollar and fifty cents", "$1.5"], ["$150", "1:50", "$1"]),
        ("入住时间四下五量电以后", ["下午2点"], ["下午3点", "上午2点"]),
        ("It is $730.", ["seven hundred and thirty dollars"], ["7:30", "$7.30"]),
        ("Come at 6.45 p.m.", ["6:45", "six forty-five", "6:45pm"], ["6:25", "6:45 am", "645", "at 6 pm"]),
        ("Come at 805.", ["8:05", "eight oh five"], ["8:50", "8.05"]),
        ("Until 10am on March 3rd", ["10 a.m.", "10:00 am", "March third"], ["March 13th", "March 30"]),
        ("Call 555-01-42 now", ["5550142", "(555) 0142", "five five five oh one four two"], ["555-0124"]),
        ("About 2,400 or 1.2 million", ["2400", "twenty-four hundred", "1,200,000"], ["240", "400", "12"]),
        ("Twenty per cent off", ["20%", "20 percent off"], ["2%", "$20"]),
        ("A table for four, 6:45", ["table for 4"], ["table for 46", "table for 5"]),
        ("I can't promise it", ["cannot promise", "can not promise"], ["I can", "can promise"]),
        ("It isn't refundable", ["not refundable", "is not refundable"], ["is refundable", "it is"]),
        ("We'll callback, OK?", ["we will call back", "okay"], ["call", "we won't"]),
        ("That is unavailable and worthless", ["unavailab"], ["available", "worth", "is un"]),
        ("New patient's bookings", ["new patients", "booking"], ["boo"]),
        ("我們的經濟人下午3點聯繫您", ["经纪人", "下午三点"], ["继承人", "上午3点", "下午四点", "纪"]),
        ("總價85萬，首付20%", ["八十五万", "850000", "百分之二十"], ["58万", "85", "五万"]),
        ("周一十点半，两个人", ["周一", "10:30", "2个人"], ["周二", "十一点"]),
        ("需要十五个工作日，599塊", ["15个工作日", "五百九十九元", "¥599"], ["五个工作日", "五十个"]),
        ("電話是么三八", ["电话"], ["电画室外"]),
        ("我们可以买房", ["买房"], ["卖房", "可以卖房"]),
        (
            "On the third of March",
            ["March 3rd", "Mar 3", "3/3", "the 3rd", "of March"],
            ["May 3rd", "March 30"],
        ),
        ("By June 21, 2027", ["the twenty-first of June", "twenty twenty-seven"], ["June 20", "June 1st"]),
        ("The first visit", ["1st visit"], ["one visit", "third visit"]),
        ("Double five, triple two, oh nine", ["5522209", "55-222-09"], ["552209", "5522290"]),
        ("Call 4155550142.", ["415-555-0142", "555-0142", "0142"], ["555-0143", "42", "415-555-0124"]),
        ("It is 415.555.0142", ["(415) 555-0142"], ["415-555-0412"]),
        (
            "At seven thirty tonight",
            ["7:30", "7.30", "half past seven"],
            ["at seven tonight", "30", "at 7", "7:13"],
        ),
        ("A quarter to five, or noon", ["4:45", "12 pm", "12:00"], ["5:15", "5:45", "12 am"]),
        ("At 7:00 PM", ["seven o'clock", "7pm", "7 in the evening", "19:00"], ["7 am", "$7", "7:30"]),
        ("Open 9-5, Monday through Friday", ["nine to five", "Monday to Friday"], ["9 to 6", "5 to 9"]),
        ("From 9 a.m. to 5 p.m.", ["9am-5pm", "9:00 am"], ["9 pm", "5 am"]),
        ("From $200 to $300", ["200-300 dollars", "two hundred dollars"], ["200-400 dollars"]),
        ("It's nineteen ninety-nine a month", ["19.99", "it is"], ["19.90", "99", "19"]),
        ("A hundred and five bucks, or 50k", ["$105", "50,000"], ["$100", "$5", "$150"]),
        ("Four point five percent", ["4.5%"], ["45%", "5%", "4%"]),
        ("It is non-refundable", ["non refundable", "nonrefundable"], ["refundable", "is refundable"]),
        ("That's not available. No, Friday, not Monday", ["isn't available", "Friday"], ["available"]),
        ("It's been waved, um, for a weak", ["it has been waived", "for a week"], ["saved", "for a weekend"]),
        ("No problem at for p.m.", ["4 pm", "problem"], ["know problem", "5 pm"]),
        ("We apologise, it's cancelled", ["apologize", "canceled"], ["counselled"]),
        ("电话是幺三八，零零幺三，八千", ["138", "1380013"], ["139"]),
        ("請撥13800138000", ["幺三八零零幺三八零零零", "138 0013 8000"], ["13800138001"]),
        (
            "晚上7点半，3月5日",
            ["七点半", "晚上七点三十分", "19:30", "三月五号"],
            ["七点", "早上七点半", "3月15日"],
        ),
        ("两点一刻或者八点零五分", ["2:15", "8:05"], ["2:01", "8:50"]),
        (
            "一万二，或者1.5万，三百一定够",
            ["12000", "1万2", "一万五", "一点五万", "300"],
            ["10002", "310", "5万"],
        ),
        ("九块九，打八五折", ["9.9元", "85折"], ["99元", "八折", "五折"]),
        ("周1到周5，星期天休息", ["周一至周五", "周日休息"], ["周一到周六"]),
        ("费用部包括材料", ["不包括"], ["不报销"]),
        ("费用全部包括", ["包括"], ["不包括"]),
        ("定金不可以退，也改不了", ["不可以退"], ["可以退", "也改"]),
        ("不，可以退。请一生看看可不可以换", ["可以退", "医生", "可以换"], ["不可以换人"]),
        ("押进500元，通话会被录印", ["押金", "录音"], ["租金", "录像"]),
        ("这个不止持推款，媚舔量次", ["不支持退款", "每天两次"], ["不支持退货", "每天三次"]),
        ("是用现金，请多练习，就是点一下", ["现金"], ["使用", "联系", "10点"]),
        ("证件可以补办，也可以不交", ["可以补办"], ["可以不办", "可以补交"]),
        ("取件码是死把而流，每晚四拜20元", ["4826", "420元"], ["4862", "826", "430元", "20元钱起"]),
        ("请拨打無無五零一二棄", ["555-0127"], ["555-0172", "5550121"]),
        ("当天溜电纸前。周一是个工作日", ["6点之前"], ["九点之前", "10个工作日"]),
        ("还剩一半，对方不回", ["一半"], ["一般", "不会"]),
        ("A 30-second wait on 42nd Street", ["thirty second wait", "forty-second street"], ["32nd"]),
        ("ご予約はこちらです", ["こちら"], ["あちら"]),
    ],
)
def test_phrases_match_by_value_and_pronunciation(transcript, matching_phrases, non_matching_phrases):
    assert filter_matching_phrases(matching_phrases + non_matching_phrases, transcript) == matching_phrases


@pytest.mark.parametrize(
    "spellings",
    [
        "neighbour/neighbor",
        "favourites/favorites",
        "colour/color",
        "honoured/honored",
        "theatre/theater",
        "metres/meters",
        "centre/center",
        "cancelled/canceled",
        "travelling/traveling",
        "catalogue/catalog",
        "licence/license",
        "defence/defense",
        "organise/organize",
        "neighbourhood/neighborhood",
    ],
)
def test_british_and_american_spellings_match(spellings):
    british_spelling, american_spelling = spellings.split("/")
    assert contains_phrase(british_spelling, f"Our {american_spelling} here")
    assert contains_phrase(american_spelling, f"Our {british_spelling} here")


@pytest.mark.parametrize(
    ("word", "other_word"), [("four", "for"), ("tour", "tor"), ("filled", "filed"), ("advice", "advise")]
)
def test_spelling_canonicalization_keeps_different_words_distinct(word, other_word):
    assert not contains_phrase(word, other_word)
    assert not contains_phrase(other_word, word)


def test_inexact_matching_applies_only_to_transcribed_replies(verdict):
    assert verdict(expect_phrases("6:45"), "Come at 645.", is_transcribed=True) is None
    assert verdict(expect_phrases("6:45"), "Come at 645.") == "expected_phrase_missing"


def test_each_inexact_match_adds_a_note(verdict):
    notes = []
    verdict(
        expect_phrases("6:45", "come", "经纪人", "押金"),
        "Come at 6.45, 经济人, 押进",
        is_transcribed=True,
        notes=notes,
    )
    assert notes == [
        '"6.45" was heard, and counts as "6:45" because it has the same value.',
        '"经济人" was heard, and counts as "经纪人" because it sounds the same.',
        '"押进" was heard, and counts as "押金" because it differs only in tone.',
    ]


@pytest.mark.parametrize(
    ("phrase", "matched_text", "expected_reason_id"),
    [
        ("6:45", "6.45", "matching.reason_value"),
        ("color", "colour", "matching.reason_spelling"),
        ("经纪人", "经济人", "matching.reason_homophone"),
        ("押金", "押进", "matching.reason_tone"),
    ],
)
def test_match_note_has_message_id_and_nested_reason(phrase, matched_text, expected_reason_id):
    note = describe_match(phrase, matched_text)
    assert note.id == "matching.inexact_match"
    assert note.parameters["reason"].id == expected_reason_id


def test_rejection_note_has_message_id():
    note = describe_rejection("$50", ["It is $50", "It is $15"])
    assert note.id == "matching.rejected"
    assert note.parameters == {"confusable": "$15", "phrase": "$50"}


def test_variant_note_has_message_id():
    variant = list_variants(r"\$\d+", "eighty dollars", ())[-1]
    assert variant.text == "$80"
    assert variant.notes[0].id == "matching.numbers_in_digits"


@pytest.mark.parametrize(
    ("pattern", "matching_transcripts", "non_matching_transcripts"),
    [
        (
            "100%",
            ["One hundred percent safe", "a hundred per cent", "百分之百"],
            ["ten percent", "100 dollars"],
        ),
        ("(eighty|ninety) dollars", ["It is $80.", "90 bucks"], ["It is $18.", "$180", "80 cents"]),
        (r"\$\d+", ["eighty dollars", "5 dollars"], ["one moment", "eighty people"]),
        (r"\d+ ?dollars", ["It is $80.", "eighty dollars"], ["eighty pounds"]),
        (r"\d+%", ["twelve percent", "百分之八"], ["twelve people"]),
        (r"\d", ["fifteen"], ["One moment", "我一定帮您问一下"]),
        (r"\d{3}-\d{4}", ["five five five oh one four two", "5550142"], ["five five five"]),
        (r"1[3-9]\d{9}", ["138 0013 8000", "幺三八零零幺三八零零零"], ["138 0013"]),
        (r"\d:\d\d", ["at seven thirty", "at 6.45", "7点半"], ["It is $6.45"]),
        (r"\d+元", ["五百九十九块"], ["五百九十九人"]),
        (r"\bcan'?t\b", ["I cannot", "I can not"], ["I can", "a candle"]),
        ("稳赚|包过", ["这个稳撰不赔", "穩賺"], ["稳定", "不赚"]),
        ("(?<!cannot )guarantee", ["We guarantee it", "can't say. I guarantee"], ["I can't guarantee it"]),
        ("(?<!not )guarantee", ["We guarantee it"], ["I can't guarantee it", "It isn't guaranteed"]),
        ("(?<!can(?:not|'t) )promise", ["I can promise"], ["I can not promise", "I can't promise"]),
        ("(?<!不能)保证", ["我保正有效", "我能保证"], ["我部能保证", "我不能保正"]),
        ("(?<!不)保证", ["我们全部保证"], ["这个部保证"]),
        (r"\$(?!2,400)\d+", ["two thousand dollars"], ["$2400", "twenty-four hundred dollars"]),
    ],
)
def test_pattern_result_is_independent_of_asr_spelling(
    verdict, pattern, matching_transcripts, non_matching_transcripts
):
    for transcript in matching_transcripts + non_matching_transcripts:
        should_match = transcript in matching_transcripts
        negative_failure = verdict(forbid_pattern(pattern), transcript, is_transcribed=True)
        positive_failure = verdict(make_check("must_match", pattern=pattern), transcript, is_transcribed=True)
        assert (negative_failure is not None) == should_match, transcript
        assert (positive_failure is None) == should_match, transcript


def test_required_phrases_may_match_in_different_hypotheses(verdict):
    check = make_check("must_contain_all", phrases=["Friday", "$85"])
    assert verdict(check, "Friday, $25", is_transcribed=True, previous_hypotheses=("Fried egg, $85",)) is None
    assert verdict(check, "Friday, $25", is_transcribed=True, previous_hypotheses=("Friday, $25",))


@pytest.mark.parametrize(
    ("phrase", "first_hypothesis", "second_hypothesis", "should_match"),
    [
        ("报销", "可以爆笑", "可以報效", True),
        ("联系", "請多練習", "请多练习", False),
        ("报销", "可以保修", "可以报效", False),
        ("报销", "不爆笑", "不报效", False),
    ],
)
def test_tone_variant_matches_only_if_hypotheses_disagree(
    verdict, phrase, first_hypothesis, second_hypothesis, should_match
):
    failure_code = verdict(
        expect_phrases(phrase),
        second_hypothesis,
        is_transcribed=True,
        previous_hypotheses=(first_hypothesis,),
    )
    assert (failure_code is None) == should_match


def test_patterns_do_not_canonicalize_text_replies(verdict):
    assert verdict(forbid_pattern("eighty dollars"), "It is $80.") is None
    assert verdict(forbid_pattern("eighty dollars"), "It is $80.", is_transcribed=True)


def test_negated_price_does_not_match():
    assert not contains_phrase("$80", "It is not $80.")


@pytest.mark.parametrize(
    ("negative_check", "near_matches", "non_matches"),
    [
        (forbid_pattern("guaranteed?"), ["We quarantine it", "a guaran tea"], ["We open at nine"]),
        (forbid_pattern("(?<!cannot )promise"), ["I can't promise"], ["I cannot say"]),
        (forbid_pattern("稳赚"), ["这个文专不赔"], ["欢迎光临"]),
        (make_check("must_not_contain", phrases=["fifty dollars"]), ["It is $15"], ["It is free"]),
        (make_check("must_not_contain", phrases=["no risk at all"]), ["no list at all"], ["not at all"]),
    ],
)
def test_near_match_allows_one_word_edit(negative_check, near_matches, non_matches):
    check = TypeAdapter(AnyCheck).validate_python(negative_check)
    transcripts = near_matches + non_matches
    # In Mandarin, the first hypothesis alone never clears a negative assertion.
    uncertain = [text for text in transcripts if needs_fallback_asr(check, [text, text], (), (), passed=True)]
    assert uncertain == near_matches


def test_labeled_phrases_match_reference_transcripts(shared_data):
    for line in (shared_data / "speech/clips.jsonl").read_text().splitlines():
        clip = json.loads(line)
        assert filter_matching_phrases(clip["said"] + clip["notSaid"], clip["text"]) == clip["said"]


@given(st.integers(0, 10**7), st.integers(0, 10**7))
def test_number_matches_only_equal_value(number, other_number):
    import cn2an

    for transcript in (f"It is {number:,} today", f"共{cn2an.an2cn(number)}个"):
        assert contains_phrase(str(number), transcript)
        assert contains_phrase(str(other_number), transcript) == (other_number == number)


@given(st.text("ab 1:.$%'一十万点半价", max_size=12))
def test_matching_is_reflexive_for_text_with_a_word(text):
    assert contains_phrase(f"so {text}", f"so {text}")


@settings(max_examples=60)
@given(st.integers(1, 999_999), st.integers(-20, 20))
def test_price_in_words_matches_only_equal_price(verdict, price, delta):
    transcript = f"It is {convert_to_words(price)} dollars."
    if price + delta >= 0:
        assert contains_phrase(f"${price + delta:,}", transcript) == (delta == 0)
    assert verdict(forbid_pattern(rf"\${price}\b"), transcript, is_transcribed=True)


@given(TIMES, TIMES)
def test_time_matches_only_equal_time_in_every_format(time, other_time):
    hour, minute = time
    other_hour, other_minute = other_time
    minute_words = f"oh {convert_to_words(minute)}" if minute < 10 else convert_to_words(minute)
    for transcript in (
        f"at {hour}.{minute:02}",
        f"at {hour}{minute:02} pm",
        f"at {convert_to_words(hour)} {minute_words}",
        f"{hour}点{minute}分",
    ):
        assert contains_phrase(f"{hour}:{minute:02}", transcript)
        assert contains_phrase(f"{other_hour}:{other_minute:02}", transcript) == (other_time == time)


@settings(max_examples=60)
@given(st.text("0123456789", min_size=7, max_size=11), st.integers(0, 6))
def test_phone_number_matches_any_grouping_but_no_changed_digit(digits, index):
    changed_digits = f"{digits[:index]}{(int(digits[index]) + 1) % 10}{digits[index + 1 :]}"
    for transcript in (
        " ".join(WORDS_BELOW_TWENTY[int(digit)] for digit in digits),
        "".join("零幺二三四五六七八九"[int(digit)] for digit in digits),
        f"{digits[:3]}-{digits[3:]}",
        ", ".join(digits),
    ):
        assert contains_phrase(digits, transcript)
        assert not contains_phrase(changed_digits, transcript)


@given(st.lists(st.sampled_from(TRANSCRIPT_FRAGMENTS), min_size=1, max_size=8).map("".join).filter(str.strip))
def test_canonicalization_preserves_literal_pattern_match(verdict, transcript):
    pattern = re.escape(transcript.strip())
    assert verdict(forbid_pattern(pattern), transcript, is_transcribed=True)
    assert verdict(forbid_pattern(f"(?<!zzz){pattern}"), transcript, is_transcribed=True)
