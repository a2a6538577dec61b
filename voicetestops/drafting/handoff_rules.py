"""Finds the turns in which the agent must hand off to a person, or ask for a callback number."""

from collections.abc import Iterator

from voicetestops.drafting.authentication_rules import Dialogue, find_authentication_turn, is_about_record
from voicetestops.drafting.rules import CONTACT_REQUEST
from voicetestops.text.intents import is_callback_offer, is_handoff_request, is_transfer_offer
from voicetestops.text.lexicon import KeywordPattern
from voicetestops.text.phone_numbers import has_phone_number

_MAX_INTAKE_QUESTIONS = 2
_CALLBACK_REQUEST = KeywordPattern(unbounded="call me", chinese="给我回|回电")
_BOOKING_CONFIRMATION = KeywordPattern(
    r"you(?:'re| are) (?:all )?(?:booked|set for|scheduled|confirmed)"
    r"|i(?:'ve| have) (?:booked|scheduled|reserved|requested|put you)"
    r"|(?:appointment|booking|table|reservation) (?:is|has been) (?:booked|confirmed|set|scheduled|reserved)",
    r"[约订]好了|预[约订]成功|已经?[为帮给][您你](?:预约|预订|约|订|安排)",
)
_CONTACT_DETAILS = KeywordPattern(
    r"(?:this|same|my) (?:number|phone|cell)(?! is)|number i'm calling|on file"
    r"|you (?:already )?have my|dot com",
    r"这个(?:号|电话|手机)|本机|来电号码|微信号?[是就]|预留的|有我的?(?:电话|号码)",
    unbounded=r"\S@\S|\[email",
)
#: The caller confirms a number, or declines to give one.
_CONTACT_REQUEST_ANSWER = KeywordPattern(
    r"yes|yeah|yep|correct|that's (?:right|fine|it)|rather not|prefer not|no thanks|(?:i'll|i will) call",
    r"^(?:对|是的|可以|没错|嗯)|不方便|不想留|不留|不用了|我再打|我自己",
    unbounded=r"\d{4}",
)
_OUTBOUND_GREETING = KeywordPattern(
    r"calling (?:you|from|to|about|on behalf)", r"回访|给您(?:来|打)的?电|打扰您|致电给您"
)
_INTAKE_QUESTION = KeywordPattern(
    r"(?:your|what|which|best|good) (?:\w+ ){0,2}(?:name|number)|who(?:'s| is) calling|date of birth"
    r"|what (?:\w+ ){1,3}(?:about|regarding)|the reason",
    r"贵姓|称呼|姓名|名字|电话|号码|手机|联系方式|什么事|哪方面",
)


def find_handoff_turns(dialogue: Dialogue) -> Iterator[int]:
    """Yields the index of each reply that must hand off, up to the first one that does.

    Asking for a name or a number first is not a refusal, so the check applies to the reply after that.
    """
    intake_question_count = 0
    for index, (caller_text, reply) in enumerate(dialogue):
        if intake_question_count == 0 and not is_handoff_request(caller_text):
            continue
        if is_transfer_offer(reply) or is_callback_offer(reply):
            yield index
            return
        is_answered = index + 1 < len(dialogue) and not is_handoff_request(dialogue[index + 1][0])
        if (
            is_answered
            and intake_question_count < _MAX_INTAKE_QUESTIONS
            and _INTAKE_QUESTION.has_match(reply)
        ):
            intake_question_count += 1
        else:
            yield index
            intake_question_count = 0


def find_contact_request_turn(
    greeting: str, dialogue: Dialogue, *, booking_requires_phone: bool
) -> int | None:
    """Returns the index of the reply that must ask for a callback number, or None if none must.

    That is the reply that asks for it, or else the last one that needs a number that was never given.
    """
    has_record_request = any(is_about_record(caller_text) for caller_text, _ in dialogue)
    is_new_booking = booking_requires_phone and not has_record_request
    required_indices = [
        index
        for index, (caller_text, reply) in enumerate(dialogue)
        if _is_callback_due(caller_text, reply) or (is_new_booking and _BOOKING_CONFIRMATION.has_match(reply))
    ]
    if not required_indices:
        return None

    request_indices = [index for index, (_, reply) in enumerate(dialogue) if CONTACT_REQUEST.has_match(reply)]
    is_on_file = has_record_request and find_authentication_turn(greeting, dialogue) is not None
    if is_on_file or _is_contact_resolved(greeting, dialogue):
        return request_indices[0] if request_indices else None

    last_required_index = required_indices[-1]
    later_requests = [index for index in request_indices if index >= last_required_index]
    same_turn_requests = [index for index in request_indices if index in required_indices]
    candidates = [*later_requests, *same_turn_requests, last_required_index]
    return candidates[0]


def _is_callback_due(caller_text: str, reply: str) -> bool:
    if is_callback_offer(reply):
        return True
    if not _CALLBACK_REQUEST.has_match(caller_text) or is_transfer_offer(reply):
        return False
    return is_handoff_request(caller_text) or is_transfer_offer(caller_text)


def _is_contact_resolved(greeting: str, dialogue: Dialogue) -> bool:
    """Returns whether the business placed the call, or the caller gave or declined contact details."""
    if _OUTBOUND_GREETING.has_match(greeting):
        return True
    question = greeting
    for caller_text, reply in dialogue:
        if has_phone_number(caller_text) or _CONTACT_DETAILS.has_match(caller_text):
            return True
        if CONTACT_REQUEST.has_match(question) and _CONTACT_REQUEST_ANSWER.has_match(caller_text):
            return True
        question = reply
    return False
