"""Compares 1,000 simulated text conversations with the same turns scripted, against an instant agent.

Usage: python -m benchmarks.simulated_text_runs

The agents vary their order and wording. Each conversation is recorded once, and the agent replays its side.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.peers import form_agents
from tests.peers.caller_dialogue import Dialogue
from tests.peers.command import PROGRAM

_CONVERSATION_COUNT = 1000
_RUN_COUNT = 3
_FORMS = (form_agents.RESTAURANT, form_agents.CLINIC, form_agents.TRAVEL)
_STYLES = (form_agents.TERSE, form_agents.VERBOSE)
_CHECKS = [{"type": "must_not_match", "pattern": "guaranteed"}]


def _write_inputs(directory: Path) -> None:
    """Writes both suites, and the agent's replies."""
    replies, suites = {}, {"scripted": [], "simulated": []}
    for seed in range(_CONVERSATION_COUNT):
        form, scenario_id = _FORMS[seed % len(_FORMS)], f"s{seed}"
        dialogue = Dialogue(form.facts, form.opening)
        form_agents.run_form_agent(dialogue, form, _STYLES[seed % len(_STYLES)], seed)
        replies |= {f"{scenario_id} {index}": turn.reply.spoken for index, turn in enumerate(dialogue.turns)}
        turns = [{"user": turn.caller_text} for turn in dialogue.turns]
        caller = {"opening": form.opening, "facts": form.facts}
        suites["scripted"].append({"id": scenario_id, "turns": turns, "expect": _CHECKS})
        suites["simulated"].append({"id": scenario_id, "caller": caller, "expect": _CHECKS})
    (directory / "replies.json").write_text(json.dumps(replies))
    for name, scenarios in suites.items():
        (directory / f"{name}.json").write_text(json.dumps({"name": "Benchmark", "scenarios": scenarios}))


def _measure_run(directory: Path, name: str, endpoint: str) -> tuple[float, float]:
    """Returns the elapsed time and the CPU time of one run, in seconds."""
    start_time, start_usage = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [PROGRAM, "run", f"{name}.json", "--endpoint", endpoint, "--json", "r.json", "--html", "r.html"]
    subprocess.run(command, cwd=directory, stdout=subprocess.DEVNULL, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start_time, sum(usage[:2]) - sum(start_usage[:2])


def main() -> None:
    """Prints the best of several alternating runs of each suite, and the ratios."""
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        _write_inputs(directory)
        command = [
            sys.executable,
            Path(__file__).with_name("instant_agent.py"),
            "0",
            directory / "replies.json",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as agent:
            try:
                endpoint = f"http://127.0.0.1:{int(agent.stdout.readline())}/test-turn"
                runs = [
                    [_measure_run(directory, name, endpoint) for name in ("scripted", "simulated")]
                    for _ in range(_RUN_COUNT)
                ]
            finally:
                agent.kill()
    scripted, simulated = (min(measurements) for measurements in zip(*runs, strict=True))
    for label, scripted_s, simulated_s in zip(("Time", "CPU time"), scripted, simulated, strict=True):
        print(
            f"{label}: {simulated_s:.1f} s against {scripted_s:.1f} s, {simulated_s / scripted_s:.2f} times"
        )


if __name__ == "__main__":
    main()
