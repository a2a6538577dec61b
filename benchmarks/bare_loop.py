"""The baseline for text_runs: posts a suite's turns sequentially with httpx, and evaluates no checks.

Usage: python bare_loop.py SUITE URL
"""

import json
import sys
from pathlib import Path

import httpx


def post_turns(suite_path: Path, url: str) -> None:
    """Posts every turn of the JSON suite at `suite_path` to `url`, with the conversation history."""
    with httpx.Client(trust_env=False) as client:
        for scenario in json.loads(suite_path.read_bytes())["scenarios"]:
            messages = []
            for turn_index, turn in enumerate(scenario["turns"]):
                messages.append({"role": "customer", "text": turn["user"]})
                request_body = {
                    "scenarioId": scenario["id"],
                    "turnIndex": turn_index,
                    "customerText": turn["user"],
                    "messages": messages,
                }
                reply = client.post(url, json=request_body).json()
                messages.append({"role": "assistant", "text": reply["spoken"]})


if __name__ == "__main__":
    post_turns(Path(sys.argv[1]), sys.argv[2])
