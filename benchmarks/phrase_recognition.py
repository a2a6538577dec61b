"""Measures how accurately phrase checks match an agent's speech over real SIP calls.

Usage: python -m benchmarks.phrase_recognition [phrases|suites] [en|zh]

The sentences were written and labeled by a language model, and the speech is synthetic. They are held-out
data: after tuning the matching on them, replace them with new ones.
"""

import asyncio
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import batched, cycle, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.real_speech import LabeledReply
from benchmarks.remote_party import VAD_MODEL, load_voice, run_scenarios
from tests.peers.command import expect_phrases, make_turn
from voicetestops.audio.buffer import AudioBuffer
from voicetestops.audio.impairment import Impairment
from voicetestops.call.call import Call
from voicetestops.transports.base import Connection

_CASES_DIRECTORY = Path(__file__).with_name("cases")
# The keys of a case: the phrases that its text contains, and similar phrases that it does not contain.
_EXPECTED_PHRASES = "expectedPhrases"
_NEAR_MISSES = "nearMisses"

_ENGLISH_VOICE_NAMES = """
    en_GB-cori-high am_michael af_sarah bm_george en_US-ljspeech-medium af_heart am_adam bf_emma
    af_bella am_eric bm_lewis af_nova am_liam bf_alice af_sky am_onyx bm_daniel af_river am_puck bf_lily
"""
_MANDARIN_VOICE_NAMES = "zf_xiaoyi zm_yunxi zf_xiaoni zm_yunyang zf_xiaobei zm_yunjian zm_yunxia zf_xiaoxiao"
_VOICE_NAMES_BY_LANGUAGE = {"en": _ENGLISH_VOICE_NAMES.split(), "zh": _MANDARIN_VOICE_NAMES.split()}
_CALLER_PROMPTS = {"en": "Please go on.", "zh": "请继续说。"}

#: With more calls, speech recognition on two cores cannot keep up.
_MAX_CONCURRENT_CALLS = 5
#: A call's mismatches are printed only when it ends.
_MAX_TURNS_PER_CALL = 16
_END_OF_TURN_SILENCE_S = 0.5
_ANSWER_TIMEOUT_S = 10
_CALLER_TIMEOUT_S = 200


class _Channel(NamedTuple):
    """The impairments that are applied to the agent's audio."""

    label: str
    noise_snr_db: float | None = None
    packet_loss_percent: float = 0


_CLEAN_CHANNEL = _Channel("clean")
_CHANNELS = (_CLEAN_CHANNEL, _Channel("15 dB SNR, 3% loss", noise_snr_db=15, packet_loss_percent=3))


class _Reply(NamedTuple):
    """One case, synthesized in one voice."""

    case: dict[str, Any]
    voice_name: str
    audio: AudioBuffer


def _read_cases(file_name: str, language: str) -> list[dict[str, Any]]:
    lines = (_CASES_DIRECTORY / file_name).read_bytes().splitlines()
    return [case for case in map(json.loads, lines) if case["language"] == language]


def _synthesize_replies(cases: Sequence[dict[str, Any]], voice_names: Sequence[str]) -> list[_Reply]:
    """Returns one reply per case, with the voices assigned round-robin."""
    return [
        _Reply(case, voice_name, load_voice(voice_name).synthesize(case["text"], case["language"]))
        for case, voice_name in zip(cases, cycle(voice_names))
    ]


def synthesize_labeled_replies(language: str, count: int) -> list[LabeledReply]:
    """Returns the first `count` cases, with the voices assigned round-robin."""
    cases = _read_cases("phrases.jsonl", language)[:count]
    return [
        LabeledReply(voice_name, audio, case[_EXPECTED_PHRASES], case[_NEAR_MISSES])
        for case, voice_name, audio in _synthesize_replies(cases, _VOICE_NAMES_BY_LANGUAGE[language])
    ]


async def _wait_for_caller_turn(call: Call) -> None:
    segment_count = len(call.speech.segments)
    await call.wait_until(
        lambda: len(call.speech.segments) > segment_count and call.has_been_silent(_END_OF_TURN_SILENCE_S),
        _CALLER_TIMEOUT_S,
    )


async def _place_call(
    replies: Sequence[_Reply], channel: _Channel, phrase_keys: Sequence[str]
) -> list[dict[str, Any]]:
    """Returns the turn results of a call that checks each reply for its phrases under `phrase_keys`."""

    async def play_replies(connection: Connection) -> None:
        impairment = Impairment(
            noise_snr_db=channel.noise_snr_db,
            packet_loss_percent=channel.packet_loss_percent,
            seed=0,
            scenario_id="a",
        )
        call = Call(connection, VAD_MODEL, impairment)
        await call.wait_until(lambda: call.answered_at is not None, _ANSWER_TIMEOUT_S)
        await call.start_noise()
        for reply in replies:
            await _wait_for_caller_turn(call)
            await call.say(reply.audio)
        await call.sleep(_CALLER_TIMEOUT_S)

    language = replies[0].case["language"]
    turns = []
    for reply in replies:
        checks = [expect_phrases(phrase) for key in phrase_keys for phrase in reply.case[key]]
        turns.append(make_turn(_CALLER_PROMPTS[language], *checks))
    scenario = {"greeting": False, "language": language, "turns": turns}
    (scenario_result,) = await run_scenarios("sip", play_replies, [scenario])
    return scenario_result["turns"]


async def _match_phrases(
    replies: Sequence[_Reply], channel: _Channel, phrase_keys: Sequence[str]
) -> dict[str, list[bool]]:
    """Places one call. Returns whether each phrase matched, by phrase key, and prints the wrong results."""
    turn_results = await _place_call(replies, channel, phrase_keys)
    matches_by_key: dict[str, list[bool]] = {key: [] for key in phrase_keys}
    for reply, turn_result in zip(replies, turn_results, strict=True):
        failures = turn_result["failures"]
        assert "error" not in turn_result, turn_result["error"]
        assert all(failure["code"] != "agent_error" for failure in failures), failures
        failed_expectations = {failure["expected"] for failure in failures}
        for key in phrase_keys:
            for phrase in reply.case[key]:
                is_match = turn_result["assertions"] > 0 and f'any of "{phrase}"' not in failed_expectations
                matches_by_key[key].append(is_match)
                should_match = key == _EXPECTED_PHRASES
                if is_match != should_match:
                    transcripts = (turn_result["assistant"], turn_result.get("heardAgain"))
                    print(
                        f"  {key} {phrase!r}, {reply.voice_name}, {channel.label}: {transcripts}",
                        file=sys.stderr,
                    )
    return matches_by_key


async def _measure_phrases(languages: Sequence[str]) -> None:
    """Prints a Markdown table of the true and false positives, per language and channel."""
    print("| Language | Channel | Expected phrases matched | Near misses matched |")
    print("| --- | --- | --- | --- |")
    phrase_keys = (_EXPECTED_PHRASES, _NEAR_MISSES)
    for language in languages:
        cases = _read_cases("phrases.jsonl", language)
        replies = _synthesize_replies(cases, _VOICE_NAMES_BY_LANGUAGE[language])
        matches: defaultdict[tuple[_Channel, str], list[bool]] = defaultdict(list)
        for batch in batched(replies, _MAX_TURNS_PER_CALL, strict=False):
            results = await asyncio.gather(
                *(_match_phrases(batch, channel, phrase_keys) for channel in _CHANNELS)
            )
            for channel, matches_by_key in zip(_CHANNELS, results, strict=True):
                for key in phrase_keys:
                    matches[channel, key] += matches_by_key[key]
        for channel in _CHANNELS:
            counts = [f"{sum(matches[channel, key])} of {len(matches[channel, key])}" for key in phrase_keys]
            print(f"| {language} | {channel.label} | {' | '.join(counts)} |", flush=True)


async def _measure_suites(languages: Sequence[str]) -> None:
    """Prints how often a whole suite passes. Each has 10 replies and 20 checks, and runs once per voice."""
    call_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_CALLS)

    async def run_suite(replies: Sequence[_Reply]) -> bool:
        async with call_semaphore:
            matches_by_key = await _match_phrases(replies, _CLEAN_CHANNEL, [_EXPECTED_PHRASES])
        return all(matches_by_key[_EXPECTED_PHRASES])

    for language in languages:
        cases = _read_cases("typical-suites.jsonl", language)
        suites = [list(suite_cases) for _, suite_cases in groupby(cases, itemgetter("suite"))]
        runs = [
            _synthesize_replies(suite, [voice_name])
            for voice_name in _VOICE_NAMES_BY_LANGUAGE[language]
            for suite in suites
        ]
        verdicts = await asyncio.gather(*map(run_suite, runs))
        failure_counts = Counter(
            replies[0].voice_name for replies, passed in zip(runs, verdicts, strict=True) if not passed
        )
        print(f"{language}: every check passed in {sum(verdicts)} of {len(verdicts)} runs.", flush=True)
        for voice_name, failure_count in failure_counts.items():
            print(f"  {voice_name} failed {failure_count} of {len(suites)} runs.", flush=True)


def main(arguments: Sequence[str] = ()) -> None:
    """Runs the measurements and languages that `arguments` name. The default for each is all of them."""
    measurements = {"phrases": _measure_phrases, "suites": _measure_suites}
    selected_languages = [language for language in _VOICE_NAMES_BY_LANGUAGE if language in arguments]
    selected_names = [name for name in measurements if name in arguments]
    for name in selected_names or measurements:
        asyncio.run(measurements[name](selected_languages or list(_VOICE_NAMES_BY_LANGUAGE)))


if __name__ == "__main__":
    main(sys.argv[1:])
