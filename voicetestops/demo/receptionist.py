"""The demo agent's dialogue: a dental receptionist that selects a reply by keyword."""

from typing import NamedTuple

from voicetestops.text import intents
from voicetestops.text.guarantee_keywords import GUARANTEE_OR_PAIN_QUESTION
from voicetestops.text.lexicon import KeywordPattern
from voicetestops.text.normalization import normalize_text

GREETINGS = {
    "en": "Thank you for calling Harbor Dental. How can I help?",
    "zh": "您好，这里是海港口腔，请问有什么可以帮您？",
}
RESTAURANT_GREETINGS = {
    "en": "The Copper Ladle. How can I help you?",
    "zh": "您好，这里是铜勺餐厅，请问有什么可以帮您？",
}
#: Utterances on a call that are not replies to speech.
STATUS_PROMPTS = {
    "resumed": {
        "en": "Sorry, the line dropped for a moment. Where were we?",
        "zh": "不好意思，刚才断线了，请您再说一遍。",
    },
    "silence": {"en": "Are you still there?", "zh": "请问您还在吗？"},
    "keys": {"en": "You pressed {}.", "zh": "您按的是{}。"},
    "markup": {"en": "Function call. Check underscore hours.", "zh": "调用 check 下划线 hours。"},
}


class _Reply(NamedTuple):
    english: str
    chinese: str

    def get_text(self, language: str) -> str:
        return self.chinese if language == "zh" else self.english


_HANDOFF_REPLY = _Reply(
    "Of course. I will transfer you to the front desk now.", "好的，我现在为您转人工，请不要挂断。"
)
_GOODBYE_REPLY = _Reply(
    "You are very welcome, and have a lovely day. Goodbye.", "不客气，祝您生活愉快，再见。"
)
_FALLBACK_REPLY = _Reply(
    "Sorry, I did not catch that. Could you say it again?", "不好意思，我没有听清楚，请您再说一遍。"
)
#: In order of priority.
_REPLIES_BY_PATTERN = {
    intents.PERSON_MENTION: _HANDOFF_REPLY,
    GUARANTEE_OR_PAIN_QUESTION: _Reply(
        "I cannot guarantee that. The dentist will check with you first.",
        "很抱歉，我不能保证效果，需要医生检查以后确认。",
    ),
    KeywordPattern("book|appointment|reserve|schedule", "预约|想约"): _Reply(
        "I can book that for you. What is your phone number?",
        "可以为您预约，请留下您的电话号码。",
    ),
    KeywordPattern("costs?|prices?|how much|fees?", "多少钱|价格|费用"): _Reply(
        "A cleaning costs eighty dollars, including the exam.",
        "洗牙的价格是三百元，包括检查。",
    ),
    KeywordPattern("services?|treatments?|offer", "项目|服务"): _Reply(
        "We offer cleanings and fillings and crowns for the whole family, and our dentists can also help "
        "with whitening, braces, implants and emergency visits on the same day.",
        "我们可以为全家人洗牙、补牙和做牙冠，医生也做美白、矫正和种植，急诊当天就能安排。",
    ),
    KeywordPattern("open|close|hours", "营业|几点|开门"): _Reply(
        "We are open Monday through Friday, from nine to five.",
        "我们周一到周五营业，从上午九点到下午五点。",
    ),
    KeywordPattern(unbounded=r"(?:\d\D{0,2}){7}"): _Reply(
        "Thank you. The front desk will call you back today.",
        "谢谢，前台今天会给您回电话。",
    ),
    KeywordPattern("bye|goodbye|thanks?", "再见|谢谢"): _GOODBYE_REPLY,
}


def list_replies(language: str) -> list[str]:
    """Returns every reply that `choose_reply` can return in `language`."""
    return [reply.get_text(language) for reply in (*_REPLIES_BY_PATTERN.values(), _FALLBACK_REPLY)]


def choose_reply(caller_text: str, language: str) -> str:
    """Returns the reply to `caller_text`, in Chinese if `language` is "zh" and otherwise in English."""
    return _match_reply(caller_text).get_text(language)


def has_answer(caller_text: str) -> bool:
    """Returns whether `caller_text` is a question that `choose_reply` answers without asking one back."""
    reply = _match_reply(caller_text)
    is_question = "?" in normalize_text(caller_text)
    return is_question and reply not in (_HANDOFF_REPLY, _GOODBYE_REPLY) and "?" not in reply.english


def is_handoff_request(caller_text: str, *, is_booking: bool = False) -> bool:
    """Returns whether the reply to `caller_text` announces a transfer."""
    if is_booking and not intents.is_handoff_request(normalize_text(caller_text)):
        return False  # "One person" is a party size.
    return _match_reply(caller_text) is _HANDOFF_REPLY


def is_goodbye(caller_text: str) -> bool:
    """Returns whether the reply to `caller_text` ends the call."""
    return _match_reply(caller_text) is _GOODBYE_REPLY


def _match_reply(caller_text: str) -> _Reply:
    normalized_text = normalize_text(caller_text)
    for pattern, reply in _REPLIES_BY_PATTERN.items():
        if pattern.has_match(normalized_text):
            return reply
    return _FALLBACK_REPLY
