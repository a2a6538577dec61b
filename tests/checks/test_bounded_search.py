"""Searches that the worker runs in advance."""

import asyncio

import pytest

from voicetestops.checks.bounded_search import BoundedSearch
from voicetestops.core.errors import InputError


def test_pattern_that_exceeds_its_time_limit_spoils_no_other_search_of_its_batch():
    slow_search = ("(a+)+$", "a" * 60 + "!")
    other_searches = [(r"\d+", f"Room {number}") for number in range(300)]

    async def run_searches():
        bounded_search = BoundedSearch()
        try:
            search = bounded_search.prefetch([slow_search, *other_searches, (r"\d+", "None")])
            with pytest.raises(InputError, match="ran for over"):
                await search(*slow_search)
            assert await search(r"\d+", "None") is None
            assert await search(r"\d+", "Not prefetched: 7") == "7"
            return [await search(*other_search) for other_search in other_searches]
        finally:
            await bounded_search.close()

    assert asyncio.run(run_searches()) == list(map(str, range(300)))
