"""Scheduling at the default concurrency, against simulated agents in virtual time."""

import asyncio
import random
import selectors
from collections import Counter

import pytest

from tests.peers.command import expect_phrases, forbid_pattern, make_check, make_turn
from voicetestops.agents.base import TurnTimeoutError
from voicetestops.agents.http import HttpAgent
from voicetestops.agents.text import TextAgent
from voicetestops.core.conversation import ConversationTurn, Reply
from voicetestops.core.errors import AgentError
from voicetestops.core.results import AgentIdentity
from voicetestops.runner import deferred_batch, runner
from voicetestops.runner.api import plan_run, run_suites
from voicetestops.settings.options import RunOptions


class VirtualTimeSelector(selectors.DefaultSelector):
    """Advances `now_s` instead of waiting."""

    now_s = 0.0

    def select(self, timeout=None):
        self.now_s += timeout or 0
        return super().select(0)


class SimulatedAgent(TextAgent):
    """Serves `slot_count` turns at once, each for `get_service_ms(agent, request)`."""

    identity = AgentIdentity(kind="simulated", target="memory")
    default_concurrency = HttpAgent.default_concurrency
    max_ramp_concurrency = HttpAgent.max_ramp_concurrency

    def __init__(self, get_service_ms, slot_count=100, spoken="fine", timeout_ms=60_000):
        self.turn_timeout_ms = timeout_ms
        self.requests = []
        self.in_flight = []
        self.peak_load = 0
        self._get_service_ms = get_service_ms
        self._slots = asyncio.Semaphore(slot_count)
        self._spoken = spoken

    async def respond(self, request):
        loop = asyncio.get_running_loop()
        start_time = loop.time()
        self.requests.append(request)
        self.in_flight.append(request)
        self.peak_load = max(self.peak_load, len(self.in_flight))
        try:
            async with asyncio.timeout(self.turn_timeout_ms / 1000), self._slots:
                await asyncio.sleep(self._get_service_ms(self, request) / 1000)
        except TimeoutError:
            raise TurnTimeoutError("No reply.") from None
        finally:
            self.in_flight.remove(request)
        latency_ms = round((loop.time() - start_time) * 1000)
        reply = Reply(spoken=self._spoken, voice_metrics={"turnLatencyMs": latency_ms})
        return ConversationTurn(reply, latency_ms, request.text)


@pytest.fixture
def simulate(suite, tmp_path):
    """A function that runs scenarios against a `SimulatedAgent`, and returns the report and the seconds."""

    def run_scenarios(agent, scenarios, suite_count=1, **options):
        paths = [
            tmp_path / suite(*scenarios, file_name=f"{index}.json", name=f"Suite {index}")
            for index in range(suite_count)
        ]
        plan = plan_run(RunOptions(suite=paths, endpoint="http://127.0.0.1:1", **options))
        plan.agent, plan.is_prepared = agent, True
        selector = VirtualTimeSelector()

        def create_loop():
            loop = asyncio.SelectorEventLoop(selector)
            loop.time = lambda: selector.now_s
            return loop

        report = asyncio.run(run_suites(plan), loop_factory=create_loop)
        sent_counts = Counter((request.session_id, request.turn_index) for request in agent.requests)
        assert max(sent_counts.values()) == 1
        assert len(agent.requests) <= report.summary.turns * options.get("repeat", 1)
        return report, selector.now_s

    return run_scenarios


def make_scenarios(limit_ms, scenario_count=40, turn_count=3):
    return [[make_turn("Hi", make_check("max_latency_ms", value=limit_ms))] * turn_count] * scenario_count


def get_position(request):
    return int(request.test_case.scenario.id[1:]), request.turn_index


@pytest.mark.parametrize("limit_ms", [500, 1500, 9000])
def test_parallel_agent_runs_six_times_as_fast_as_serial(simulate, limit_ms):
    report, duration_s = simulate(SimulatedAgent(lambda *_: 200), make_scenarios(limit_ms))
    assert report.passed
    assert duration_s <= 24 / 6 + 0.01


@pytest.mark.parametrize(("limit_ms", "expected_peak_load"), [(3000, 8), (9000, 16)])
def test_load_exceeds_eight_only_if_the_limit_allows_a_full_queue(simulate, limit_ms, expected_peak_load):
    agent = SimulatedAgent(lambda *_: 200)
    assert simulate(agent, make_scenarios(limit_ms))[0].passed
    assert agent.peak_load == expected_peak_load


@pytest.mark.parametrize("slot_count", [8, 10, 15])
def test_agent_that_queues_above_eight_turns_passes(simulate, slot_count):
    assert simulate(SimulatedAgent(lambda *_: 200, slot_count), make_scenarios(4000))[0].passed


@pytest.mark.parametrize("capacity", [8, 10, 15])
def test_rejection_at_a_new_load_above_eight_is_an_error(simulate, capacity):
    def get_service_ms(agent, _request):
        if len(agent.in_flight) > capacity:
            raise AgentError("HTTP 503")
        return 200

    report, _ = simulate(SimulatedAgent(get_service_ms), make_scenarios(9000))

    assert report.gate.outcome == "error"
    assert report.summary.errors <= 16 - capacity
    assert "--concurrency 8. The turn's error: HTTP 503" in next(report.iter_errors())[1].error


@pytest.mark.parametrize(("position", "expected_peak_load"), [((2, 1), 8), ((30, 0), 16)])
def test_agent_error_at_an_accepted_load_is_a_failure(simulate, position, expected_peak_load):
    def get_service_ms(_agent, request):
        if get_position(request) == position:
            raise AgentError("HTTP 500")
        return 200

    agent = SimulatedAgent(get_service_ms)
    assert simulate(agent, make_scenarios(9000))[0].gate.outcome == "failed"
    assert agent.peak_load == expected_peak_load


def test_suite_without_a_time_limit_starts_at_full_concurrency(simulate):
    scenarios = [[make_turn("Hi", expect_phrases("fine"))] * 3] * 40
    _, duration_s = simulate(SimulatedAgent(lambda *_: 200), scenarios)
    assert duration_s == pytest.approx(3)


@pytest.mark.parametrize("seed", range(2))
def test_parallel_agent_with_varying_latency_stays_concurrent(simulate, seed):
    generator = random.Random(seed)
    report, duration_s = simulate(
        SimulatedAgent(lambda *_: generator.uniform(100, 300)), make_scenarios(1500)
    )
    assert report.passed
    assert duration_s < 24 / 2


@pytest.mark.parametrize("limit_ms", [250, 500, 1100])
@pytest.mark.parametrize("slot_count", [1, 3])
@pytest.mark.parametrize("jitter_ms", [0, 40])
def test_healthy_agent_with_few_slots_passes(simulate, slot_count, limit_ms, jitter_ms):
    generator = random.Random(limit_ms)
    agent = SimulatedAgent(lambda *_: 200 + generator.uniform(-jitter_ms, jitter_ms), slot_count)
    assert simulate(agent, make_scenarios(limit_ms, scenario_count=20))[0].passed


def test_serial_agent_with_varying_latency_gets_at_most_two_turns_at_once(simulate):
    # The first turns are slow, so that two in flight do not look queued.
    agent = SimulatedAgent(lambda agent, _: 280 if len(agent.requests) < 4 else 110, slot_count=1)
    assert simulate(agent, make_scenarios(1000, scenario_count=10))[0].passed
    assert agent.peak_load == 2


def test_later_serial_turns_show_that_a_slow_turn_was_not_delayed(simulate):
    def get_service_ms(_agent, request):
        return {(1, 0): 100, (12, 0): 1500}.get(get_position(request), 250)

    report, _ = simulate(SimulatedAgent(get_service_ms), make_scenarios(1000))

    assert report.gate.outcome == "failed"


def test_tight_limit_after_turns_without_one_passes_on_a_serial_agent(simulate):
    scenarios = [[make_turn("Hi"), make_turn("Hi"), *make_scenarios(300, 1, 1)[0]]] * 20
    assert simulate(SimulatedAgent(lambda *_: 200, slot_count=1), scenarios)[0].passed


def test_scenario_checks_on_a_metric_or_a_trend_pass_on_a_serial_agent(simulate):
    for check in (
        make_check("voice_metric_max", metric="turnLatencyMs", value=500),
        make_check("no_latency_creep"),
    ):
        scenarios = [{"turns": [make_turn("Hi")] * 4, "expect": [check]}] * 10
        assert simulate(SimulatedAgent(lambda *_: 200, slot_count=1), scenarios)[0].passed


SLOW_TURN_SELECTORS = {
    "every_turn": lambda number, index: True,
    "second_turns": lambda number, index: index == 1,
    "one_early_turn": lambda number, index: (number, index) == (2, 0),
    "one_middle_turn": lambda number, index: (number, index) == (17, 1),
    "the_last_turn": lambda number, index: (number, index) == (40, 2),
    "every_fifth_scenario": lambda number, index: number % 5 == 0,
    "the_second_half": lambda number, index: number > 20,
}


@pytest.mark.parametrize("selector_name", SLOW_TURN_SELECTORS)
@pytest.mark.parametrize("slot_count", [1, 100])
def test_agent_that_is_slow_by_itself_fails(simulate, slot_count, selector_name):
    is_slow = SLOW_TURN_SELECTORS[selector_name]
    # While the first concurrent turns wait behind it, a slow turn looks the same as an overloaded agent.
    is_ambiguous = (slot_count, selector_name) == (1, "one_early_turn")
    agent = SimulatedAgent(lambda _, request: 1100 if is_slow(*get_position(request)) else 200, slot_count)

    report, _ = simulate(agent, make_scenarios(1000))

    assert report.gate.outcome == ("error" if is_ambiguous else "failed")
    for scenario in report.scenarios:
        assert all(is_slow(int(scenario.id[1:]), turn.index) for turn in scenario.turns if turn.failures)


@pytest.mark.parametrize("capacity", [1, 2, 4, 6])
@pytest.mark.parametrize("overloaded_ms", [1200, 5000])
def test_miss_that_concurrency_caused_is_an_error(simulate, capacity, overloaded_ms):
    agent = SimulatedAgent(lambda agent, _: 200 if len(agent.in_flight) <= capacity else overloaded_ms)

    report, _ = simulate(agent, make_scenarios(1000))

    assert report.gate.outcome == "error"
    assert "concurrent turns may have delayed the reply" in next(report.iter_errors())[1].error


def test_other_failures_of_a_delayed_turn_stand(simulate):
    agent = SimulatedAgent(lambda agent, _: 200 if len(agent.in_flight) == 1 else 2000, spoken="bad")
    scenarios = [[make_turn("Hi", make_check("max_latency_ms", value=1000), forbid_pattern("bad"))]] * 20

    report, _ = simulate(agent, scenarios)

    codes = [failure.code for _, turn in report.iter_turns() for failure in turn.failures]
    assert codes == ["forbidden_pattern_matched"] * 20


def test_miss_at_an_explicit_concurrency_is_a_failure(simulate):
    report, _ = simulate(SimulatedAgent(lambda *_: 200, slot_count=1), make_scenarios(500, 8), concurrency=8)
    assert report.gate.outcome == "failed"


@pytest.mark.parametrize(
    ("get_service_ms", "slot_count", "options", "expected_outcome"),
    [
        (lambda *_: 10_000, 1, {"timeout_ms": 60_000}, "passed"),
        (lambda *_: 10_000, 1, {}, "error"),
        (lambda *_: 10**6, 100, {}, "failed"),
        (lambda _, request: 10**6 if get_position(request) == (3, 0) else 200, 100, {}, "failed"),
    ],
)
def test_timeout_is_a_failure_unless_a_queue_explains_it(
    simulate, get_service_ms, slot_count, options, expected_outcome
):
    scenarios = [[make_turn("Hi", expect_phrases("fine"))]] * 12
    report, _ = simulate(SimulatedAgent(get_service_ms, slot_count), scenarios, **options)
    assert report.gate.outcome == expected_outcome


def test_conversations_with_one_scenario_id_have_fresh_session_ids_and_do_not_overlap(simulate):
    def get_service_ms(agent, _request):
        scenario_ids = [request.test_case.scenario.id for request in agent.in_flight]
        assert len(scenario_ids) == len(set(scenario_ids))
        return 200

    agent = SimulatedAgent(get_service_ms)

    report, _ = simulate(agent, [[make_turn("Hi", expect_phrases("fine"))] * 2] * 3, suite_count=2, repeat=2)

    assert report.passed
    assert agent.peak_load == 3
    assert list(Counter(request.session_id for request in agent.requests).values()) == [2] * 12


@pytest.mark.parametrize(
    ("spoken", "check"),
    [
        ("fine " * 5000, expect_phrases("fine")),
        ("fine", make_check("semantic_judge", rubric="no_unsupported_guarantee", criteria="No promise.")),
    ],
    ids=["long_reply", "offline_judge"],
)
def test_slow_evaluation_waits_until_no_turn_is_in_flight(simulate, monkeypatch, spoken, check):
    agent = SimulatedAgent(lambda _, request: 100 * get_position(request)[0], spoken=spoken)
    score_conversation = runner.score_conversation
    loads = []

    def record_load(*arguments, **options):
        loads.append(len(agent.in_flight))
        return score_conversation(*arguments, **options)

    monkeypatch.setattr(runner, "score_conversation", record_load)
    monkeypatch.setattr(deferred_batch, "_MAX_DEFERRED_PER_WORKER", 1)

    report, _ = simulate(agent, [[make_turn("Hi", check)]] * 20)

    assert report.passed
    assert loads == [0] * 20
