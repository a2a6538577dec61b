"""Which of a simulated caller's likely texts are synthesized before the call."""

import asyncio

import pytest

from voicetestops.call import speech_prefetch
from voicetestops.call.speech_prefetch import SpeechPrefetcher

TEXTS = ["one", "two", "six", "ten"]


@pytest.mark.parametrize(("max_remaining_s", "expected_count"), [(0, 4), (1.5, 3), (10, 1)])
def test_only_what_fits_the_given_time_is_left_for_the_call(monkeypatch, max_remaining_s, expected_count):
    synthesized = []
    monkeypatch.setattr(speech_prefetch, "get_loop_time", lambda: len(synthesized))  # 1 s for each text.

    async def prefetch():
        prefetcher = SpeechPrefetcher(synthesized.append, TEXTS)
        await prefetcher.prefetch(max_remaining_s)
        assert synthesized == TEXTS[:expected_count]
        prefetcher.start_remaining()
        await asyncio.gather(*(asyncio.all_tasks() - {asyncio.current_task()}))

    asyncio.run(prefetch())
    assert synthesized == TEXTS
