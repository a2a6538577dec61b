"""Measures the CPU time that a reply costs, in this checkout and in another one.

Usage: python -m benchmarks.reply_cost DIRECTORY|zh OTHER_CHECKOUT [REPLY_COUNT [passing|failing]]

DIRECTORY is as for `real_speech`, and gives held-out human turns in English. `zh` gives the synthetic
Mandarin of `phrase_recognition`. Each checkout's command calls an agent that plays them, once with checks
that pass and once with checks that fail. The time of a call with a single reply is subtracted, so the
figures leave out starting the command and loading the first model.
"""

import asyncio
import os
import resource
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.phrase_recognition import synthesize_labeled_replies
from benchmarks.real_speech import LabeledReply, read_replies
from benchmarks.remote_party import VAD_MODEL, run_scenarios
from tests.peers.command import expect_phrases, make_turn
from voicetestops.call.call import Call
from voicetestops.transports.base import Connection

_DEFAULT_REPLY_COUNT = 10
_LABELS = ("passing", "failing")
_CALLER_PROMPTS = {"en": "Go on.", "zh": "请继续说。"}
_END_OF_TURN_SILENCE_S = 0.5
_CALLER_TIMEOUT_S = 200


async def _place_call(replies: Sequence[LabeledReply], language: str, *, has_failures: bool) -> int:
    """Returns the number of replies whose checks all passed."""

    async def play_replies(connection: Connection) -> None:
        call = Call(connection, VAD_MODEL)
        for reply in replies:
            segment_count = len(call.speech.segments)
            await call.wait_until(
                lambda count=segment_count: (
                    len(call.speech.segments) > count and call.has_been_silent(_END_OF_TURN_SILENCE_S)
                ),
                _CALLER_TIMEOUT_S,
            )
            await call.say(reply.audio)
        await call.sleep(_CALLER_TIMEOUT_S)

    turns = [
        make_turn(
            _CALLER_PROMPTS[language],
            *map(expect_phrases, reply.present + (reply.absent if has_failures else [])),
        )
        for reply in replies
    ]
    scenario = {"greeting": False, "language": language, "turns": turns}
    (result,) = await run_scenarios("twilio", play_replies, [scenario])
    return sum(turn["passed"] for turn in result["turns"])


def _measure_checkout(
    checkout: Path, language: str, replies: Sequence[LabeledReply], has_failures: bool
) -> tuple[float, int]:
    """Returns the CPU seconds of the command with its workers, and the number of replies that passed."""
    os.environ["PYTHONPATH"] = str(checkout)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    passed_count = asyncio.run(_place_call(replies, language, has_failures=has_failures))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, passed_count


def _load_replies(source: str, count: int) -> list[LabeledReply]:
    if source == "zh":
        return synthesize_labeled_replies("zh", count)
    held_out = read_replies(Path(source), "held-out")
    return held_out[:: len(held_out) // count][:count]


def main(source: str, other_checkout: Path, reply_count: int, labels: Sequence[str] = _LABELS) -> None:
    """Prints a Markdown table of the CPU seconds per reply, with a row for each of `labels`."""
    replies = _load_replies(source, reply_count + 1)
    language = "zh" if source == "zh" else "en"
    checkouts = (other_checkout.resolve(), Path(__file__).parents[1])
    cases = [(replies[:1], False), *((replies, label == "failing") for label in labels)]
    # A process for each call keeps their children's times apart.
    with ProcessPoolExecutor(len(cases), get_context("spawn")) as executor:
        results = []
        for checkout in checkouts:
            futures = [executor.submit(_measure_checkout, checkout, language, *case) for case in cases]
            results.append([future.result() for future in futures])
    print("| Checks | Other checkout | This checkout | Ratio | Replies that passed |\n" + "| --- " * 5 + "|")
    for index, label in enumerate(labels, start=1):
        other_s, this_s = ((result[index][0] - result[0][0]) / reply_count for result in results)
        passed_counts = " and ".join(str(result[index][1]) for result in results)
        cells = [label, f"{other_s:.2f} s", f"{this_s:.2f} s", f"{this_s / other_s:.2f}"]
        print(f"| {' | '.join(cells)} | {passed_counts} of {len(replies)} |")


if __name__ == "__main__":
    count = int(sys.argv[3]) if sys.argv[3:] else _DEFAULT_REPLY_COUNT
    main(
        sys.argv[1],
        Path(sys.argv[2]),
        count,
        [label for label in _LABELS if label in sys.argv[4:]] or _LABELS,
    )
