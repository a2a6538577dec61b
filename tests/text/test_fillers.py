"""Which final phrases extend the wait for a reply, and after which ones silence is a failure."""

import pytest

from voicetestops.text.fillers import (
    ends_in_filler,
    is_continuation_expected,
    is_only_filler,
    is_recording_notice,
)


def parametrize_transcripts(table):
    """Runs a test for each transcript in `table`, where "|" or a line break separates them."""
    transcripts = [cell.strip() for line in table.strip().splitlines() for cell in line.split("|")]
    return pytest.mark.parametrize("transcript", transcripts)


@parametrize_transcripts("""
    Sure, let me pull that up for you. | okay just a second | Please hold. Thank you. | I'll check that.
    Please wait while I look. | Please wait for a moment. | Please hold the line. | Just a bit, please.
    Please hold for the next agent. | Checking availability. | I'm checking that now. | One moment, Sam.
    Let me book that. | Hang on. | Give me one minute. | One moment, I'll book that.
    好的，請稍等，我幫您查一下。 | 请稍后 | 请等一下 | 请等待片刻 | 我看看 | 我来为您查看
    正在为您处理 | 正在查询 | 您的订单正在为您查询 | 好的呢，请稍等
    我帮您查下订单 | 我帮您查一下周五的空位 | 等我一下 | 我确认一下 | 我们正在查询 | 我帮您查了一下
""")
def test_filler_without_content_is_only_filler(transcript):
    assert is_only_filler(transcript)


@parametrize_transcripts("""
    I can do that for you today. Please hold. | I'm not sure about that let me check
    I don't think it is let me check | 这个问题我不太清楚我帮您查一下 | 这个我没有权限，请稍等
    Let me start by checking your account.
""")
def test_filler_after_content_expects_continuation(transcript):
    assert is_continuation_expected(transcript)
    assert not is_only_filler(transcript)


@parametrize_transcripts("""
    I'll update your address. | I will confirm by email. | Let me get your name. | We're looking into it.
    我们正在处理您的退款。 | 我可以帮您查看。 | 我会为您核实一下。
""")
def test_ambiguous_filler_does_not_expect_continuation(transcript):
    assert ends_in_filler(transcript)
    assert not is_continuation_expected(transcript)


@parametrize_transcripts("""
    Let me check. Yes, Friday is free. | Let me see, we have 3 left. | I'll check and call you back.
    One moment, what was your name? | Hold on to your receipt. | Please wait outside. | No need to hold on.
    Please wait for the email. | Please hold the reset button. | It takes one minute. | Just a bit more.
    Just a minute from the station. | It's a one-minute walk. | Try checking your spam folder.
    Checking accounts are free. | Checking in starts at noon. | Thanks for checking our site.
    我查了一下，周五有空位。 | 我没有权限查看您的病历。 | 我无法查看。 | 抱歉，无法为您查看。
    我找不到下单记录。 | 我已经查看了。 | 我帮您查看过了。 | 为您找到下一班。 | 您的订单正在处理中。
    我们正在调查。 | 请等待短信通知。 | 请等我们的通知。 | 请稍候再拨。 | 请稍后再试。 | 请稍等几天。
    等一下会收到短信。 | 请给我看一下证件。 | 我不能帮您查看余额。 | 退款正在处理。
""")
def test_answer_with_filler_keywords_is_not_filler(transcript):
    assert not ends_in_filler(transcript)


@pytest.mark.parametrize(
    ("transcript", "expected"),
    [
        ("This call may be recorded.", True),
        ("How can I help? This call is monitored.", True),
        ("本次通话将被录音。", True),
        ("This call may be recorded. How can I help?", False),
        ("本次通话将被录音，请讲。", False),
        ("Good morning.", False),
    ],
)
def test_recording_notice_requires_no_later_prompt(transcript, expected):
    assert is_recording_notice(transcript) is expected
