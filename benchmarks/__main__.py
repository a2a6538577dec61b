"""Runs every benchmark, and prints the measurements that the docs quote.

Usage: python -m benchmarks, or python -m benchmarks.NAME for one benchmark.
"""

import subprocess
import sys

BENCHMARK_NAMES = (
    "text_runs",
    "simulated_text_runs",
    "stored_runs",
    "adaptive_concurrency",
    "reports",
    "recordings",
    "transcripts",
    "judge",
    "call_timing",
    "many_calls",
    "faults",
    "healthy_calls",
    "simulated_calls",
    "phrase_recognition",
)


def main() -> None:
    """Runs each benchmark in its own process, and continues if one fails."""
    for name in BENCHMARK_NAMES:
        print(f"\n## {name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False)


if __name__ == "__main__":
    main()
