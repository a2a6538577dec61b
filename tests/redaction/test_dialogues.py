"""Redacts whole dialogues, in which "|" separates utterances and the caller speaks first.

Braces mark what must be masked. All other words must stay readable.
"""

import re
from itertools import zip_longest

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.reports.samples import make_scenario, make_turn_result
from voicetestops.redaction import PLACEHOLDER
from voicetestops.redaction.redactor import create_redactor
from voicetestops.redaction.report import redact_scenarios
from voicetestops.settings.reports import RedactionOptions
from voicetestops.text.numbers import ENGLISH_DIGITS

NAMES = [
    "Hi | Hello, is that {Oluwaseun}?",
    "Check my booking. | I have a reservation for {Yuki Tanaka} on Friday.",
    "Whose is it? | The account holder is {Rebecca Lindqvist}.",
    "Hi | And your name? | {Will} | Thanks, {Will}. Will you need parking?",
    "Hi | Name for the order? | {Hope} | Done. I hope you enjoy it.",
    "Request $40 from {Gwen}. | Done.",
    "Make a payment to {Bill} for 30 dollars. | Done.",
    "Hi | Who do you want to request it from? | From {Mateo}",
    "你好 | 请问您怎么称呼？ | 我姓{欧阳}，叫{欧阳雪}",
    "hi my name is {edith marlowe} i need to move my visit | sure {edith} which day",
    "hello this is uh {tobias krantz} calling about my car | okay mister {krantz}",
    "Hi, this is {Lucia Fernandez}. | Hello {Lucia}, how can I help?",
    "Hi | Who am I speaking with? | {Will Young} | Thanks, {Will}. We will call you.",
    "hi | can i get your name | yeah it's {rose green} | thanks {rose}",
    "Hi | And your name? | Hold on. | Take your time. | {Oluwaseun Adeyemi}",
    "Hi | First name? | {Summer} | And last name? | {Stone}",
    "Hi | Could you spell your surname? | {K-R-A-N-T-Z} | {Krantz}, thank you.",
    "My name is {Ada Quill}. | Is that {Q U I L L}? | Yes, {Q as in queen, U, I, double L}.",
    "Hi | Spell your last name, please. | {kilo india mike}",
    "{Priya Raman} here, I need a table. | For how many?",
    "I'm {Jean-Luc O'Brien} and I have a question. | Go ahead, Mr. {O'Brien}.",
    "My name is {Pieter van der Berg}. | Noted.",
    "It's for my daughter {Imogen}. | How old is {Imogen}?",
    "Send $50 to {Amir}. | Please confirm: transfer $50 to {Amir}.",
    "I want to make a transfer. | Who do you want to send the money to? | {Yumiko}.",
    "Book it under {Okafor}, please. | Done.",
    "Hi, I'm {Raj}. | Hi {Raj}!",
    "Здравствуйте, меня зовут {Ольга Смирнова}, хочу записаться. | "
    "Спасибо, {Ольга}. Запись для {Ольги} готова.",
    "Алло | Как вас зовут? | {Пётр Ильич Волков} | Хорошо.",
    "меня зовут {иван петров} я хочу записаться | хорошо",
    "Tôi tên là {Nguyễn Thị Hương}, tôi muốn đặt bàn. | Cảm ơn chị {Hương}.",
    "Hi | Your name, please? | {Trần Văn An} | Thanks, Mr. {Tran}.",
    "My name is {Дмитрий Орлов}. | Thanks.",
    "I want to ask about a coat {Zubair Stone} | Thanks, {Zubair}.",
    "I'd like to make a transfer of two hundred to {Pranav}. | To {Pranav}'s savings?",
    "hi i'm {sam} can i book | sure {sam}",
    "hi this is {mark white} i lost my card | ok",
    "Hi | I found your booking, {Maria}. Anything else?",
    "Hi | What name should I put it under? | Use {Lopez}, please.",
    "Я {Сергей Иванов}, мой пароль {ромашка} | Хорошо",
    "tên tôi là {nguyễn văn an} tôi muốn đặt bàn | vâng",
    "你好 | 请问贵姓？ | 免贵姓{周} | {周女士}您好，周六可以吗",
    "你好 | 请问怎么称呼？ | {欧阳娜娜} | 好的",
    "我叫{陳美玲}，想預約 | {陳小姐}您好",
]
CODES = [
    "Hi | I've texted you a code. Can you read it to me? | it says {48 29 10} | {482910}, got it",
    "Hi | And the three digits on the back? | {314}",
    "my password is {correct horse battery staple} | ok",
    "I changed my password to {marigold} yesterday. | Is it {marigold}?",
    "Hi | What's your mother's maiden name? | it was {Fairweather}",
    "Hi | What is your PIN? | {7305} | I heard {seven three zero five}.",
    "hi | what's the code we texted you | {four four nine oh two one} | thanks",
    "Hi | Please read me the one-time code. | One moment. | Sure. | It's {550 218}.",
    "Hi | Your member number? | {ZK-40417} | {Z K four zero four one seven}, found it.",
    "Hi | May I have your username? | {bluefalcon} | Thanks.",
    "Hi | Username and order number? | {t.okafor}, {88120}",
    "My account ID is {HJQWTRPLMX}. | Thanks.",
    "my password is {sunflower} | Never share {sunflower} with anyone.",
    "Hi | What is your password? | {Tr0ub4dor&3} | Thanks.",
    "Hi | What is your mother's maiden name? | {Castellano}",
    "hi | what is your phone number | {three one two} | mhm | {five five five} | ok | {oh one nine eight}",
    "Hi | What are the last four digits of your card? | {9034} | The card ending in {9034}.",
    "Hi | Your confirmation code is {QX7L2P}.",
    "hi | what's your email | it's {edith marlowe seven at example dot com} | thanks",
    "my password is {blue horse battery} | ok",
    "About {1739204856} and {WQHTRPLMXZ}, write to {pdoe12@example} | ok",
    "The code is {482913}. | Thanks",
    "Hi | Your policy number? | {AB 123 456 C}",
    "你好 | 请提供验证码 | {八三七二六一} | 好的",
    "你好 | 请问订单号是多少？ | {A20391} | 订单{A20391}已发货",
    "Алло | Назовите код из смс | {четыре восемь два один} | Спасибо",
]
BIRTH_DATES = [
    "Hi | Date of birth? | {7/21/1990} | That's {July twenty-first, nineteen ninety}?",
    "Hi | When were you born? | Sorry, why? | To find your chart. | the {2nd of June 2021}",
    "hi | and your birthday | {october third eighty eight} | {10/03/1988}, thanks",
    "It's {4 February 1961}. | Thanks. Is February 9 good for you?",
    "Hi | Your date of birth? | {03151985} | {March 15th, 1985}, correct? | Can I come on March 3, 2097?",
    "Hi | Your date of birth? | {March fifteenth} | And the year? | {1985}",
    "你好 | 请问出生日期？ | {一九八五年三月十二日} | {1985年3月12日}，对吗",
    "Алло | Дата рождения? | {6 мая 1983} | Спасибо",
]
ADDRESSES = [
    "Hi | Where should the technician come? | {88 Larkspur Hollow, Boulder} | Okay, {88 Larkspur Hollow}.",
    "你好 | 请问送到哪里？ | {朝阳区望京西园三区312楼502} | 好的，{望京西园三区312楼502}",
    "I live at {48 Alder Grove Road, Apt 3B, Dayton, OH 45402}. Can you come Friday?"
    " | Yes, to {Alder Grove Road}.",
    "hi | what's your address | {twelve forty maple avenue springfield illinois six two seven oh four}",
    "Hi | What is your address? | {17 Kingsway, Leeds LS1 4AP} | Thanks.",
    "Hi | We have your address as {902 W 5th St}. Is that right?",
    "Hi | What's your zip code? | {60614}",
    "Pick me up at {350 Fifth Avenue}. | Picking you up at {350 5th Ave}.",
    "Hi | And your address? | {Hauptstraße 5, 10115 Berlin}",
    "我的地址是{上海市徐汇区漕溪北路88号3栋502室}，谢谢 | 好的",
    "Мой адрес: {ул. Ленина, д. 5, кв. 12} | Спасибо",
    "Chào | Địa chỉ của anh là gì? | {25 Lê Lợi, Quận 1}",
]
ORDINARY = [
    "I reset my password to access my account. | Your password is alphanumeric and long.",
    "I want to request a refund from Amazon. | Sure.",
    "Hi | What's your order number? | I lost it, but I bought it in 2024.",
    "Hi | Your PIN was reset. Is that all? | No, also transfer 2500",
    "我想吃饭，叫外卖 | 好的",
    "Here you go. | Thank you, Maybe we can swap it. | Fine. | Okay, Now I see it. Great, Are you there?",
    "Hi, I'm Interested in a cleaning. This is Urgent. | Hello, What day works?",
    "i'm allergic to nuts and this is unacceptable | sorry about that",
    "Hi | What is your name? | Why do you need it? | For the booking. | Never mind.",
    "Hi | What's your name? | Nothing for now, thanks.",
    "Hi | What is your PIN? | I forgot it. | How much is the transfer? | 2500",
    "My password is expired. | Your password is being reset. What is your password? | I don't remember.",
    "Where are you? | We are at 300 Harbor Street, Portland. | Great, a table for 4 at 7:30 on March 3.",
    "Hi | Thanks for calling, my name is Ava. How can I help? | My budget is 15000 dollars.",
    "Hi | What is your address? | Can I pick it up instead?",
    "Hi | What is the name of the restaurant? | The Copper Ladle.",
    "I am Diabetic. | Okay, Tylenol is fine. Great, Botox costs $200.",
    "Hi | Your name? | Pardon? | Your name? | Cancel my order",
    "帮我叫一辆车，地址是哪里？ | 地址是中山路10号，人均100-150元",
    "Здравствуйте, это срочно. Я хочу записаться. | Спасибо, на какой день?",
]


def redact_dialogue(dialogue):
    """Returns `dialogue` after the redaction of a report."""
    utterances = dialogue.split(" | ")
    pairs = zip_longest(utterances[::2], utterances[1::2], fillvalue="")
    turns = [make_turn_result(index, user, reply) for index, (user, reply) in enumerate(pairs)]
    redact_scenarios([make_scenario("call", *turns)], create_redactor(RedactionOptions()))
    return " | ".join(text for turn in turns for text in (turn.user, turn.assistant) if text)


@pytest.mark.parametrize("dialogue", [*NAMES, *CODES, *BIRTH_DATES, *ADDRESSES, *ORDINARY])
def test_exactly_the_marked_values_are_masked(dialogue):
    redacted_dialogue = redact_dialogue(re.sub("[{}]", "", dialogue))
    assert PLACEHOLDER.sub("{}", redacted_dialogue) == re.sub("{.*?}", "{}", dialogue)
    assert redact_dialogue(redacted_dialogue) == redacted_dialogue


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    digits=st.text("0123456789", min_size=4, max_size=8),
    separators=st.lists(st.sampled_from(" -"), min_size=2),
)
@example(digits="4821937", separators=[" ", " "])
def test_code_has_one_placeholder_in_every_form(digits, separators):
    words = separators[0].join(ENGLISH_DIGITS[int(digit)] for digit in digits)
    dialogue = f"Hi | What is your PIN? | {digits} | So {words}? | Yes, {separators[1].join(digits)}."
    assert redact_dialogue(dialogue) == "Hi | What is your PIN? | [secret] | So [secret]? | Yes, [secret]."


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(re.findall(r"[^\s{}]+", " ".join(NAMES + CODES + BIRTH_DATES + ADDRESSES)))))
def test_any_word_order_is_handled(words):
    assert isinstance(redact_dialogue(" ".join(words)), str)
