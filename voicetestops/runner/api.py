"""Runs suites without side effects on the process: no signal handlers, report files, output or exit codes.

    report = await run_suites(plan_run(RunOptions(suite=[path], endpoint=url)))

The two steps are separate so that a front end can validate its outputs before any call is placed.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from voicetestops.agents.base import Agent
from voicetestops.agents.registry import create_agent
from voicetestops.callers.factory import CallerProvider, validate_caller_options
from voicetestops.checks.judges.factory import validate_judge_options
from voicetestops.core.conversation import Capability
from voicetestops.core.errors import ConfigurationError
from voicetestops.core.events import EventHandler, Notice, ignore_event
from voicetestops.core.results import Report, Shard
from voicetestops.runner.backend.url_template import StateUrlTemplate
from voicetestops.runner.conversation_loop import StopSignal
from voicetestops.runner.conversation_runner import CallerFactory
from voicetestops.runner.fail_fast import ScenarioGate
from voicetestops.runner.reporting import finalize_report
from voicetestops.runner.requirements import require_checks, validate_requirements
from voicetestops.runner.runner import Runner, ScenarioRecorder
from voicetestops.runner.shards import partition_test_cases
from voicetestops.settings.options import RunOptions
from voicetestops.suite.loader import load_test_cases, select_test_cases
from voicetestops.suite.test_case import TestCase


@dataclass
class RunPlan:
    """A validated run that has not started. It can be run once."""

    options: RunOptions
    #: Every test case of the suites, and those that this run executes.
    all_test_cases: Sequence[TestCase]
    test_cases: Sequence[TestCase]
    shard: Shard | None
    agent: Agent
    create_caller: CallerFactory
    #: Closed after the run.
    caller_provider: CallerProvider
    concurrency: int
    is_prepared: bool = False
    #: Set by a load test, in which every conversation runs at once and none is evaluated until all have
    #: ended. It receives the samples of event-loop lag until then.
    load_test_lags_ms: list[int] | None = None

    def prepare(self, on_event: EventHandler = ignore_event) -> None:
        """Downloads models and synthesizes speech, which blocks. Raises SetupError.

        `run_suites` does this in a thread. A front end calls it first, so that Ctrl-C can abort a download.
        """
        planned = (
            (test_case, self.create_caller(test_case).list_planned_actions()) for test_case in self.test_cases
        )
        self.agent.prepare(planned, lambda text: on_event(Notice(text)))
        self.is_prepared = True


def plan_run(
    options: RunOptions,
    *,
    test_cases: Sequence[TestCase] | None = None,
    create_caller: CallerFactory | None = None,
    narrow_selection: Callable[[list[TestCase]], list[TestCase]] | None = None,
    allows_no_checks: bool = False,
) -> RunPlan:
    """Loads the suites, and creates the agent. Raises SetupError if the run could not give a true verdict.

    `test_cases` replaces the suites that `options` names, and `create_caller` the built-in callers.
    `narrow_selection` returns those of the selected test cases to run.
    """
    if options.min_pass_rate and options.repeat == 1:
        raise ConfigurationError("--min-pass-rate needs --repeat, since one run has no rate.")
    all_test_cases = load_test_cases(options.suite, options.language) if test_cases is None else test_cases
    suite_secrets = [secret for case in all_test_cases for secret in case.secrets]
    options = options.with_suite_secrets(suite_secrets)
    selected = select_test_cases(all_test_cases, options.scenario, options.tag)
    if narrow_selection:
        selected = narrow_selection(selected)
    shard = None
    if options.shard:
        shard_index, shard_count = options.shard
        is_partial = len(selected) < len(all_test_cases)
        selected, shard = partition_test_cases(selected, shard_index, shard_count, is_partial=is_partial)

    agent = create_agent(options)
    options = options.with_suite_secrets([*suite_secrets, *agent.secrets])
    validate_judge_options(options)
    if not allows_no_checks:  # pytest runs each scenario of a suite alone.
        require_checks(selected)
    required_capabilities = validate_requirements(selected, agent, options)
    caller_provider = CallerProvider(options)
    if create_caller is None:
        validate_caller_options(options, selected)
        create_caller = caller_provider.create_caller
    # Concurrent scenarios would see, or reset, each other's backend state.
    shares_backend = (
        Capability.STATE in required_capabilities
        or options.setup_command
        or options.teardown_command
        or (options.state_url and not StateUrlTemplate(options.state_url).is_per_session)
    )
    default_concurrency = 1 if shares_backend else agent.default_concurrency
    concurrency = min(options.concurrency or default_concurrency, len(selected))
    return RunPlan(
        options, all_test_cases, selected, shard, agent, create_caller, caller_provider, concurrency
    )


async def run_suites(
    plan: RunPlan,
    *,
    baseline: Report | None = None,
    on_event: EventHandler = ignore_event,
    stop_signal: StopSignal | None = None,
    record_scenario: ScenarioRecorder | None = None,
) -> Report:
    """Runs `plan`, and returns the redacted report with its gate. Raises SetupError if it cannot start.

    `record_scenario` receives each finished scenario with its unredacted conversations.
    """
    if not plan.is_prepared:
        await asyncio.to_thread(plan.prepare, on_event)
    runner = Runner(
        plan.test_cases,
        plan.agent,
        plan.create_caller,
        plan.options,
        concurrency=plan.concurrency,
        on_event=on_event,
        stop_signal=stop_signal or StopSignal(),
        load_test_lags_ms=plan.load_test_lags_ms,
        fail_fast_gate=(
            ScenarioGate(baseline, plan.options, plan.agent.identity) if plan.options.fail_fast else None
        ),
        record_scenario=record_scenario,
        baseline=baseline,
    )
    async with aclosing(plan.caller_provider):
        report = await runner.run()
    report.partial = len(plan.test_cases) < len(plan.all_test_cases) or None
    report.shard = plan.shard
    finalize_report(report, baseline, plan.options)
    return report
