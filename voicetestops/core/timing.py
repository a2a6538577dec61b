"""The latency metrics of a reply, defined once for calls and for transcripts with timestamps."""


def compute_reply_latencies(
    prompt_end_ms: float, reply_start_ms: float, reply_end_ms: float | None
) -> dict[str, int]:
    """Returns timeToFirstWordMs and, if `reply_end_ms` is known, turnLatencyMs.

    Both run from the end of the caller's turn, and are 0 for speech that came before it.
    """
    latencies = {"timeToFirstWordMs": max(0, round(reply_start_ms - prompt_end_ms))}
    if reply_end_ms is not None:
        latencies["turnLatencyMs"] = max(0, round(reply_end_ms - prompt_end_ms))
    return latencies
