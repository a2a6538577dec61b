"""The worker process of `DetectionPrefetcher`."""

from collections.abc import Iterable, Sequence

from voicetestops.redaction.detection import Detector, Turns
from voicetestops.redaction.scanned_text import scan_text
from voicetestops.text.dictation import scan_codes
from voicetestops.utils.worker import serve

#: The arguments of `Detector.precompute`.
type DetectionJob = tuple[Turns, Sequence[str]]


def _precompute_results(jobs: Iterable[DetectionJob], redact_recording_urls: bool) -> Detector:
    detector = Detector(redact_recording_urls)
    for job in jobs:
        detector.precompute(*job)
    # These caches serve a second pass over the texts, which only the parent process makes.
    scan_text.cache_clear()
    scan_codes.cache_clear()
    return detector


if __name__ == "__main__":
    serve(_precompute_results)
