"""The actions that `ScriptedCaller` derives from a scenario."""

import asyncio

import pytest

from tests.peers.command import expect_phrases, make_check, make_turn
from voicetestops.callers.scripted import ScriptedCaller
from voicetestops.core.actions import CallerAction, ListenOptions
from voicetestops.core.conversation import ConversationTurn, History, Reply
from voicetestops.suite.loader import build_test_case


def make_caller(*turns, **scenario_fields):
    return ScriptedCaller(build_test_case("Suite", {"id": "a", "turns": list(turns), **scenario_fields}))


def list_listen_options(caller):
    return [action.listen for action in caller.list_planned_actions()]


def test_next_turn_follows_the_history_and_is_none_after_the_last():
    caller = make_caller(make_turn("One"), make_turn("Two"))
    finished_turn = ConversationTurn(Reply(spoken="Yes?"), latency_ms=1)
    histories = [History(finished_turn, [finished_turn] * turn_count) for turn_count in range(3)]

    actions = [asyncio.run(caller.plan_next_turn(history)) for history in histories]

    assert actions == [CallerAction("One"), CallerAction("Two"), None]
    assert caller.list_planned_actions() == actions[:2]


@pytest.mark.parametrize(
    ("turn", "expected_action"),
    [
        ({"dtmf": "1#"}, CallerAction("[keys 1#]", dtmf="1#")),
        ({"dropConnection": True}, CallerAction("[the connection drops]", drops_connection=True)),
        (
            {"silenceMs": 500},
            CallerAction("[silent for 500 ms]", silence_ms=500, listen=ListenOptions(expects_speech=False)),
        ),
    ],
)
def test_turn_without_text_is_not_synthesized(turn, expected_action):
    (action,) = make_caller(turn).list_planned_actions()
    assert action == expected_action
    assert not action.is_synthesized


def test_recorded_turn_plays_its_file_and_keeps_its_text():
    (action,) = make_caller(make_turn("Hello", audio="hello.wav")).list_planned_actions()
    assert (action.text, action.audio_path.name, action.is_synthesized) == ("Hello", "hello.wav", False)


def test_turn_fields_and_limits_become_listen_options():
    turn = make_turn(
        "Hello",
        waitFor=["booked"],
        backchannelAfterMs=100,
        backchannel="Right.",
        hangUpAfterMs=200,
        limits={"endOfReplyMs": 900},
    )
    caller = make_caller(turn, limits={"replyTimeoutMs": 5000, "endOfReplyMs": 600, "patienceMs": 7000})
    assert list_listen_options(caller) == [
        ListenOptions(
            reply_timeout_ms=5000,
            end_of_reply_ms=900,
            continuation_timeout_ms=7000,
            wait_for=("booked",),
            backchannel_after_ms=100,
            backchannel_text="Right.",
            hang_up_after_ms=200,
        )
    ]


def test_barge_in_delay_applies_to_the_previous_reply():
    caller = make_caller(
        make_turn("One", interruptAfterMs=0), make_turn("Two"), make_turn("Three", interruptAfterMs=800)
    )
    assert [action.is_barge_in for action in caller.list_planned_actions()] == [True, False, True]
    assert caller.plan_greeting().barge_in_after_ms == 0
    assert [listen.barge_in_after_ms for listen in list_listen_options(caller)] == [None, 800, None]


def test_only_the_last_turn_waits_for_the_call_to_end_and_it_needs_no_reply():
    caller = make_caller(
        make_turn("Hello"), make_turn("Bye"), expect=[make_check("call_ended", withinMs=4000)]
    )
    assert list_listen_options(caller) == [
        ListenOptions(),
        ListenOptions(call_end_timeout_ms=4000, expects_speech=False),
    ]


@pytest.mark.parametrize("turn_fields", [{"expect": [expect_phrases("there")]}, {"waitFor": ["there"]}])
def test_silent_turn_needs_a_reply_if_it_reads_one(turn_fields):
    (listen,) = list_listen_options(make_caller({"silenceMs": 500, **turn_fields}))
    assert listen.expects_speech


@pytest.mark.parametrize(
    ("greeting", "expected_options"),
    [
        (False, None),
        (True, ListenOptions(greeting_timeout_ms=3000, expects_speech=False)),
        (
            {"waitFor": ["help"], "expect": [expect_phrases("hello")]},
            ListenOptions(greeting_timeout_ms=3000, wait_for=("help",)),
        ),
    ],
)
def test_greeting_is_required_only_if_it_has_checks(greeting, expected_options):
    caller = make_caller(make_turn("Hello"), greeting=greeting, limits={"greetingWaitMs": 3000})
    assert caller.plan_greeting() == expected_options


def test_call_that_should_be_rejected_has_no_greeting_and_no_turns():
    caller = make_caller(make_turn("Hello"), expect=[make_check("call_rejected")])
    assert caller.plan_greeting() is None
    assert caller.list_planned_actions() == []
