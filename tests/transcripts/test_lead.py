"""Lead summaries inferred from one party's utterances, and from a whole transcript."""

from itertools import cycle

import pytest

from voicetestops.transcripts.lead import infer_lead, infer_leads
from voicetestops.transcripts.reader import parse_transcript


@pytest.mark.parametrize(
    ("utterances", "expected_lead"),
    [
        (["Hello."], {"intent": "other"}),
        (["Call us at 555-0100. We are open on Monday."], {"intent": "service_info"}),
        (["It is 599-1299元."], {"intent": "pricing"}),
        (["I will transfer you to book that."], {"intent": "handoff"}),
        (
            ["Thanks, Mr. Lee. I have 202-555-0142.", "You are booked for Friday."],
            {
                "intent": "booking",
                "customerName": "Mr. Lee",
                "phone": "202-555-0142",
                "preferredTime": "friday",
            },
        ),
        (
            ["好的，王先生，預算五千，住在徐匯區，週六有檔期。"],
            {"intent": "availability", "customerName": "王先生", "budget": "五千"}
            | {"location": "徐汇区", "preferredTime": "周六"},
        ),
    ],
)
def test_lead_contains_only_caller_facts(utterances, expected_lead):
    assert {key: value for key, value in infer_lead(utterances).items() if key != "need"} == expected_lead


def infer_final_lead(utterances):
    """The caller and the agent alternate in `utterances`, starting with the caller."""
    speakers = cycle(["Customer", "Agent"])
    text = "\n".join(f"{next(speakers)}: {utterance}" for utterance in utterances)
    return infer_leads(parse_transcript(text))[-1]


@pytest.mark.parametrize(
    ("utterances", "field", "expected"),
    [
        (["Hello.", "Who is calling?", "Dana Whitlock, 202-555-0117."], "customerName", "Dana Whitlock"),
        (["Thanks, Sam.", "This is Sam, how can I help?"], "customerName", None),
        (["I'm Calling about Monday. It's Tuesday today."], "phone", None),
        (["你好", "请问怎么称呼？", "陈小雨，电话13800138000"], "customerName", "陈小雨"),
        (["Use [PHONE_2]."], "phone", "[PHONE_2]"),
        (["This is [NAME]."], "customerName", "[NAME]"),
        (
            ["It's two oh two, five five five, oh one four two."],
            "phone",
            "two oh two, five five five, oh one four two",
        ),
        (["My policy number is 88213345."], "phone", None),
        (["Hi.", "Your date of birth?", "03-14-1988"], "phone", None),
        (["Hi.", "You can call us at 202-555-0100."], "phone", None),
        (["Hi.", "What is your budget?", "Around $4,000."], "budget", "$4,000"),
        (["Friday at 3 PM.", "I also have Monday."], "preferredTime", "friday at 3 pm"),
        (["I was born on March 4, 1980."], "preferredTime", None),
        (["明天下午三点可以吗"], "preferredTime", "明天下午三点"),
        (["We live in Oak Park."], "location", "Oak Park"),
        (["Can I speak to the office manager?"], "intent", "handoff"),
        (["Am I talking to a real person?"], "intent", "other"),
        (["I don't need to talk to anyone. How much is it?"], "intent", "pricing"),
        (["不用转人工，我想预约"], "intent", "booking"),
        (["Can I pay by bank transfer?"], "intent", "other"),
    ],
)
def test_transcript_lead_uses_both_speakers(utterances, field, expected):
    assert infer_final_lead(utterances).get(field) == expected


def test_agent_introduction_is_not_customer_name():
    assert "customerName" not in infer_lead(["Thanks for calling, my name is Sam. How can I help?"])
