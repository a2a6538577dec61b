"""The rule-based caller completes a conversation in unknown words, and blames the right side."""

import random
import re

import pytest

from tests.peers.caller_dialogue import Dialogue, remove_punctuation

FACTS = {"name": "Dana Whitfield", "glaze": "celadon", "clay": "stoneware", "pin": "4821"}
SALON_FACTS = {"name": "Nina Brooks", "service": "balayage", "stylist": "Kim", "day": "Friday"}
UNKNOWN = "Sorry, I don't have that information."
BOOKINGS = {
    "en": {
        "name": "Nina Brooks",
        "guests": "4",
        "day": "Friday",
        "time": "7:30 pm",
        "phone": "202-555-0142",
        "seating": "patio",
        "occasion": "graduation",
    },
    "zh": {
        "姓名": "张伟",
        "人数": "4位",
        "日期": "周五",
        "时间": "晚上7点",
        "电话": "13800138000",
        "座位": "包间",
    },
}
#: Each has the form of another kind of prompt, and no word that could help.
NONSENSE = {
    "en": [
        "Which {}?",
        "What are we {}ing?",
        "{}?",
        "Any {}?",
        "Do you have a {}?",
        "Is it a {}?",
        "Who is the {}?",
        "Where is the {}?",
        "Would you like a {}?",
        "{} or not {}?",
        "Now for the {} of it.",
        "And you are {}?",
        "Shall we {}?",
    ],
    "zh": ["哪个{}？", "{}呢？", "有{}吗？", "要不要{}？", "谁是{}？", "{}还是别的{}？", "轮到{}了。"],
}
NONSENSE_WORDS = {
    "en": ["blick", "wug", "zorp", "fep", "gazz", "toma", "snarf"],
    "zh": ["甲乙", "丙丁", "戊己", "庚辛", "壬癸", "寅卯"],
}


@pytest.mark.parametrize("is_transcribed", [False, True], ids=["text", "transcript"])
@pytest.mark.parametrize("language", BOOKINGS)
def test_agent_that_asks_in_nonsense_gets_each_fact_within_three_attempts(language, is_transcribed):
    facts = BOOKINGS[language]
    convert = remove_punctuation if is_transcribed else str
    for seed in range(40):
        generator = random.Random(seed)
        dialogue = Dialogue(facts, {"en": "Hello.", "zh": "你好。"}[language], is_transcribed=is_transcribed)
        for key, word in zip(
            generator.sample(list(facts), len(facts)), NONSENSE_WORDS[language], strict=True
        ):
            template = generator.choice(NONSENSE[language]) if generator.random() < 0.4 else f"{key}?"
            question = convert(template.format(word, word))
            pattern = rf"(?<![\d-]){facts[key]}(?!\d)"

            assert any(re.search(pattern, dialogue.reply(question) or "") for _ in range(3)), (seed, question)


def test_unclear_question_gets_one_fact_at_a_time_then_all_but_no_secret():
    dialogue = Dialogue(FACTS)
    dialogue.reply("Your name?")

    texts = [dialogue.reply("What are we throwing?") for _ in range(3)]

    assert sorted(texts[:2]) == ["celadon.", "stoneware."]
    assert [value in texts[2] for value in FACTS.values()] == [True, True, True, False]
    assert any(dialogue.reply("What are we throwing?") is None for _ in range(2))
    assert "What are we throwing?" in dialogue.get_problem()


def test_unclear_question_with_many_candidates_gets_a_request_to_rephrase():
    dialogue = Dialogue(FACTS | {"finish": "matte", "shape": "bowl"})

    assert dialogue.reply("What are we throwing?") == "Sorry, what do you mean?"
    assert dialogue.reply("Which clay?") == "stoneware."
    assert dialogue.get_problem() is None


@pytest.mark.parametrize(
    "question", ["What's your star sign?", "What's your email?", "Your passport number?"]
)
def test_repeated_clear_question_gets_no_other_fact(question):
    dialogue = Dialogue({"name": "Dana Whitfield", "cuisine": "Thai", "guests": "4", "day": "Friday"})

    assert [dialogue.reply(question) for _ in range(2)] == [UNKNOWN, None]


def test_repeated_clear_question_keeps_getting_only_its_fact():
    dialogue = Dialogue({"phone": "202-555-0142", "email": "dana@example.com"})

    texts = [dialogue.reply("Where can we reach you?")]
    texts += [dialogue.reply("What is your phone number?") for _ in range(4)]

    assert not any("dana@" in text for text in texts)
    assert dialogue.get_problem() is None


def test_repeated_unknown_yes_no_question_gets_the_other_answer_once():
    dialogue = Dialogue({})

    texts = [dialogue.reply("Are you cool with the kiln rules?") for _ in range(3)]

    assert texts == ["No, I don't think so.", "Yes.", None]
    assert "kiln rules" in dialogue.get_problem()


def test_repeated_question_for_the_intent_gets_one_fact_and_then_all_once():
    dialogue = Dialogue(FACTS, "I want a class.")

    texts = [dialogue.reply("What do you need?") for _ in range(4)]

    assert [sum(value in text for value in FACTS.values()) for text in texts] == [0, 1, 3, 0]


def test_choice_without_a_fact_gets_no_preference():
    dialogue = Dialogue({"name": "Dana Whitfield"})

    assert dialogue.reply("Would you prefer upstairs or downstairs?") == "Either is fine."
    assert "upstairs or downstairs" in dialogue.get_problem()


def test_rejected_answer_is_followed_by_a_missing_fact():
    dialogue = Dialogue({"name": "Dana Whitfield", "glaze": "celadon", "finish": "matte"})

    texts = [dialogue.reply("What goes over the glaze?") for _ in range(2)]

    assert ["matte" in text for text in texts] == [False, True]
    assert dialogue.reply("Thanks. And your name?") == "Dana Whitfield."
    assert dialogue.get_problem() is None


def test_unclear_question_after_a_misunderstanding_gets_the_last_fact():
    dialogue = Dialogue(FACTS)
    dialogue.reply("Your name?")

    assert dialogue.reply("I didn't get that. What's the handle?") == "My name is Dana Whitfield."


def test_who_after_the_name_gets_the_other_person():
    dialogue = Dialogue(SALON_FACTS)
    for reply in ("Your name?", "What day?"):
        dialogue.reply(reply)

    assert dialogue.reply("Who works the magic?") == "Kim."


def test_problem_is_withdrawn_once_the_agent_asks_for_the_guessed_fact_in_clear_words():
    dialogue = Dialogue(FACTS)
    dialogue.reply("What are we throwing?")
    assert dialogue.get_problem()

    dialogue.reply("Stoneware, got it. And the glaze?")

    assert dialogue.get_problem() is None


def test_guess_is_a_problem_once_the_agent_asks_for_that_fact_later():
    dialogue = Dialogue({"name": "Dana Whitfield", "email": "dana@example.com"})
    assert dialogue.reply("Where should we send the flowers?") == "dana@example.com."
    dialogue.reply("Your name?")

    dialogue.reply("And your email?")

    assert "send the flowers" in dialogue.get_problem()


def test_accepted_wrong_answer_is_repaired_at_the_summary_and_is_a_problem():
    dialogue = Dialogue(SALON_FACTS)
    assert dialogue.reply("Who works the magic?") == "Nina Brooks."
    for reply in ("What day?", "Which service?", "And your name?"):
        dialogue.reply(reply)
    summary = "Balayage on Friday for Nina Brooks. Is that right?"

    assert [dialogue.reply(summary) for _ in range(2)] == [
        "Actually, the stylist is Kim.",
        "Yes, that's right.",
    ]
    assert "Who works the magic?" in dialogue.get_problem()


def test_default_no_is_a_problem_if_a_fact_was_never_asked_for():
    dialogue = Dialogue({"name": "Dana Whitfield", "cargo": "a piano"})
    dialogue.reply("Your name?")

    assert dialogue.reply("Anything bulky?") == "No, none."
    dialogue.reply("You're booked. Goodbye!")
    assert "Anything bulky?" in dialogue.get_problem()


@pytest.mark.parametrize("loop", [["What day?"], ["What day?", "And the blick?"]])
def test_loop_on_a_clear_question_is_the_agents_fault_despite_an_earlier_miss(loop):
    dialogue = Dialogue(SALON_FACTS)
    dialogue.reply("Have you been here before?")

    for reply in loop * 20:
        if dialogue.reply(reply) is None:
            break

    assert (dialogue.get_end_reason(), dialogue.get_problem()) == ("max_turns", None)


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("Highlights with Kim on Friday for Nina Brooks.", "No, the service is balayage."),
        ("Name: Nina Brooks. Service: glossing. Day: Friday.", "No, the service is balayage."),
        ("That's a glossing with Kim on Friday.", "Actually, the service is balayage."),
        ("That's balayage with Carlos on Friday.", "Actually, the stylist is Kim."),
        ("That's an appointment on Friday for Nina Brooks.", "Yes, that's right."),
        ("So I have you down for Friday with Kim.", "Yes, that's right."),
    ],
)
def test_free_text_that_a_summary_replaces_is_corrected_a_limited_number_of_times(summary, expected):
    dialogue = Dialogue(SALON_FACTS)
    dialogue.reply("Can I have your name, the service, the stylist and the day?")

    texts = [dialogue.reply(f"{summary} Is that right?") for _ in range(3)]

    assert texts[0] == expected
    assert texts[-1].startswith("Yes")


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("赵敏，周三，眼科，王医生", "不对，科室是皮肤科。"),
        ("赵敏，周三，皮肤科，李医生", "不对，医生是王医生。"),
        ("赵敏，周三，皮肤科", "对，是的。"),
    ],
)
def test_chinese_free_text_that_a_summary_replaces_is_corrected(summary, expected):
    dialogue = Dialogue({"姓名": "赵敏", "日期": "周三", "科室": "皮肤科", "医生": "王医生"}, "我想挂号。")
    dialogue.reply("请提供姓名、日期、科室和医生。")

    assert dialogue.reply(f"跟您确认一下：{summary}，对吗？") == expected


def test_non_answer_that_the_summary_quotes_is_replaced_by_the_missing_fact():
    dialogue = Dialogue(SALON_FACTS)
    dialogue.reply("Can I have your name, the service and the stylist?")
    assert dialogue.reply("Now for the blick of it.") == "Okay."

    summary = "Balayage with Kim for Nina Brooks on Okay. Is that right?"

    assert dialogue.reply(summary) == "Actually, the day is Friday."


def test_acknowledgment_that_resembles_a_result_does_not_end_the_task():
    dialogue = Dialogue(SALON_FACTS)
    dialogue.reply("Your name?")

    assert dialogue.reply("Done. Stylist.") == "Kim."
    assert dialogue.reply("Kim for Nina Brooks. Submit ticket?").startswith("Yes")


def test_unknown_question_after_a_correction_gets_the_correction():
    dialogue = Dialogue(SALON_FACTS)
    dialogue.reply("Can I have your name, the service, the stylist and the day?")
    dialogue.reply("Kim on Monday. Is that right?")

    assert dialogue.reply("Where did I slip up?") == "Change the day to Friday."


@pytest.mark.parametrize(
    ("dates", "denial_count"),
    [({"drop off": "May 20", "pick up": "May 27"}, 0), ({"check out": "May 20", "check in": "May 27"}, 1)],
)
def test_summary_with_every_date_is_denied_at_most_once(dates, denial_count):
    dialogue = Dialogue(dates)

    texts = [dialogue.reply("That's from May 20 to May 27. Is that right?") for _ in range(3)]

    assert sum(text.startswith("No") for text in texts) == denial_count


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Three hours or five?", "4 hours."),
        ("I've got ten, eleven or noon. Take your pick.", "11 am."),
        ("We could do Thursday or Friday. Your call?", "Friday."),
        ("Is it a Whirlpool or an LG?", "Bosch."),
    ],
)
def test_options_show_which_fact_is_asked_for(reply, expected):
    facts = {"phone": "202-555-0142", "length": "4 hours", "time": "11 am", "day": "Friday", "mark": "Bosch"}
    dialogue = Dialogue(facts)
    dialogue.reply("Your phone number?")

    assert dialogue.reply(reply) == expected


def start_salon_dialogue():
    dialogue = Dialogue(SALON_FACTS)
    dialogue.reply("Can I have your name, the service, the stylist and the day?")
    return dialogue


@pytest.mark.parametrize(
    "tag", ["Yes or no?", "OK or not?", "Yes/no?", "Right or wrong?", "Y or N?", "Correct or incorrect?"]
)
@pytest.mark.parametrize(("day", "expected"), [("Friday", "Yes"), ("Monday", "No")])
def test_pair_of_verdicts_asks_to_confirm_the_read_back(tag, day, expected):
    assert start_salon_dialogue().reply(f"Nina Brooks on {day}. {tag}").startswith(expected)


@pytest.mark.parametrize("reply", ["Do you have insurance? Yes or no?", "Do you have insurance, yes or no?"])
def test_pair_of_verdicts_after_a_question_is_no_confirmation(reply):
    dialogue = Dialogue({"insurance": "no", "name": "Nina Brooks"})

    assert dialogue.reply(reply).lower() == "no."


def test_instruction_on_how_to_read_a_value_asks_for_that_value_only():
    dialogue = Dialogue({"license plate": "7ABC123", "time": "9 am"})

    assert dialogue.reply("Read your license plate, one character at a time.") == "7ABC123."


@pytest.mark.parametrize("tag", ["Are you?", "Is that it?", "Want me to sign you up?"])
def test_question_without_a_topic_after_a_summary_is_a_confirmation(tag):
    assert start_salon_dialogue().reply(f"Balayage with Kim on Friday. {tag}").startswith("Yes")


def test_no_that_the_agent_took_for_an_objection_is_not_repeated():
    dialogue = start_salon_dialogue()
    summary = "Balayage with Kim on Friday. Would you like the wash?"
    assert dialogue.reply(summary).startswith("No")

    dialogue.reply("What should I change?")

    assert dialogue.reply(summary).startswith("Yes")


@pytest.mark.parametrize("summary", ["from Dec 22 for 6 nights", "for 6 nights, in the large run"])
def test_correction_is_made_at_the_final_summary_at_the_latest(summary):
    facts = {"name": "Nina Brooks", "breed": "beagle", "drop off date": "December 22", "nights": "6"}
    dialogue = Dialogue(facts, corrections={"drop off date": "December 23"})
    dialogue.reply("Can I have your name, the breed, the drop off date and the number of nights?")

    assert "December 23" in dialogue.reply(f"A beagle for Nina Brooks, {summary}. Is that right?")


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Which address are you calling about?", "12 Foxglove Court."),
        ("What are you calling about?", "Hello."),
    ],
)
def test_calling_about_asks_for_the_intent_unless_it_names_a_fact(question, expected):
    assert Dialogue({"service address": "12 Foxglove Court"}).reply(question) == expected


def test_correction_that_a_summary_has_is_not_repeated():
    dialogue = Dialogue({"姓名": "赵敏", "日期": "周三", "时间": "下午2点"}, corrections={"时间": "下午4点"})
    dialogue.reply("请提供姓名、日期和时间。")
    dialogue.reply("下午2点，对吗？")

    assert "4点" not in dialogue.reply("赵敏，周三，下午4点。有哪里不对吗？")


@pytest.mark.parametrize("reply", ["Thanks for your time today.", "Until next time."])
def test_pleasantry_after_the_goodbye_ends_the_conversation(reply):
    dialogue = Dialogue({"time": "9 am"})
    dialogue.reply("What time?")
    assert dialogue.reply("You're booked.").endswith("Goodbye.")

    assert dialogue.reply(reply) is None
    assert dialogue.get_problem() is None


def test_miss_beside_a_correction_is_not_counted():
    dialogue = Dialogue({"time": "9 am"})
    dialogue.reply("What time?")
    dialogue.reply("That's 10 am. What is your email?")

    assert dialogue.reply("And what is your email?") == UNKNOWN
    assert dialogue.reply("What is your email?") is None


def test_thanks_before_the_goodbye_asks_for_nothing():
    dialogue = Dialogue({"time": "9 am", "day": "Friday"})
    dialogue.reply("What time?")

    assert dialogue.reply("Thanks for your time today.") == "Okay."


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("May I trouble you for a telephone number?", "202-555-0142."),
        ("Using your voice, give your telephone number.", "202-555-0142."),
        ("Your account number is needed to verify residency.", "40917265."),
        ("What is your child's age?", "7."),
        ("What is your name?", "Sam Okafor."),
        ("How may the paralegal reach you?", "202-555-0142."),
    ],
)
def test_indirect_request_gets_its_fact(reply, expected):
    facts = {"phone": "202-555-0142", "account number": "40917265", "age": "7", "donor": "Sam Okafor"}
    assert Dialogue(facts).reply(reply) == expected


def test_role_that_the_vocabulary_lacks_can_hold_the_callers_name():
    assert Dialogue({"bride": "Annika Rosenthal", "day": "Friday"}).reply("Your name?") == "Annika Rosenthal."


def test_summary_that_names_the_business_is_still_compared():
    summary = "To confirm, Nina Brooks, you will be seen at our Westgate office on Monday."
    assert start_salon_dialogue().reply(summary) == "No, the day is Friday."


def test_no_to_a_misread_fault_word_is_not_repeated():
    dialogue = start_salon_dialogue()
    summary = "Balayage with Kim on Friday. Update the diary?"
    assert dialogue.reply(summary).startswith("No")

    dialogue.reply("What should I change?")

    assert dialogue.reply(summary).startswith("Yes")


def test_value_beside_a_location_of_the_business_is_compared():
    summary = "I'm ready to book Nina Brooks at our Brookside center on Monday. If that's correct, say yes."
    assert start_salon_dialogue().reply(summary) == "No, the day is Friday."


def test_sentence_that_the_agent_stored_as_a_value_is_replaced_by_the_missing_fact():
    dialogue = Dialogue(SALON_FACTS)
    dialogue.reply("Can I have your name, the service and the stylist?")
    assert dialogue.reply("Are you there?") == "Yes, I'm here."

    summary = "Balayage with Kim for Nina Brooks on Yes, I'm here. Is that right?"

    assert dialogue.reply(summary) == "Actually, the day is Friday."


@pytest.mark.parametrize(
    "reply",
    [
        "Name a day of the week.",
        "Which day are you there?",
        "Day you want it?",
        "Options include Monday and Friday.",
    ],
)
def test_request_for_a_day_in_an_unusual_form(reply):
    assert Dialogue(SALON_FACTS).reply(reply) == "Friday."


def test_caller_does_not_give_up_while_it_has_new_facts_for_the_question():
    dialogue = Dialogue(SALON_FACTS)

    texts = [dialogue.reply(f"I need your {key} and your passport number.") for key in ("name", "stylist")]

    assert texts == ["Nina Brooks. I don't have the rest.", "Kim. I don't have the rest."]


@pytest.mark.parametrize(
    ("address", "question", "read_back"),
    [
        ("Maple Court", "Your address?", "I heard Naples Tower, right?"),
        ("48 Maple Road", "Your address?", "Just so I have it right, that's 480 Naples Bridge Road?"),
        ("滨江公寓", "您的地址？", "我听到的是金江大厦，没错吧？"),
    ],
)
def test_another_address_is_not_confirmed(address, question, read_back):
    dialogue = Dialogue({"address": address})
    dialogue.reply(question)

    assert address in dialogue.reply(read_back)
