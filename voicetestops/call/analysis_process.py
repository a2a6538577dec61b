"""The worker process of `batched_analysis`."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from voicetestops.audio.echo import EchoMatch, EchoSearch
from voicetestops.audio.vad_model import VadModel, VadRequest, VadResult
from voicetestops.utils.worker import serve

_load_model = cache(VadModel)


def analyze_batch(
    model_path: Path, rate: int, vad_requests: Sequence[VadRequest], searches: Sequence[EchoSearch]
) -> tuple[list[VadResult], list[EchoMatch]]:
    """Returns the result of each request and of each search."""
    model = _load_model(model_path)
    vad_results = model.infer(vad_requests, rate) if vad_requests else []
    return vad_results, [search.find_match() for search in searches]


if __name__ == "__main__":
    serve(analyze_batch)
