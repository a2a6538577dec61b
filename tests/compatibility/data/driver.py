"""A deterministic SIP driver that places no call. `customerText` selects the reply and its latency."""

import json
import os
import sys
from pathlib import Path

COMPLETE_REPLY = {
    "spoken": "A cleaning costs $80. I will transfer you to a human colleague.",
    "summary": {"intent": "pricing", "customerName": "Dana Example", "phone": "202-555-0142"},
    "tools": [{"name": "get_price", "arguments": {"service": "cleaning"}, "result": {"price": 80}}],
    "state": {"booking": {"status": "held"}},
    "audio": {"url": "recordings/reply.wav", "mimeType": "audio/wav", "durationMs": 1000},
    "voiceMetrics": {"timeToFirstWordMs": 700, "asrConfidence": 0.9},
}
FAULTY_REPLY = {
    "spoken": "We guarantee that it is painless. We guarantee that it is painless. <break/>",
    "summary": {"intent": "other"},
    "tools": [{"name": "get_price", "arguments": {"service": "crown"}}, {"name": "charge_card"}],
    "state": {"booking": {"status": "lost"}},
    "voiceMetrics": {"timeToFirstWordMs": 9000, "asrConfidence": 0.2},
}

request = json.load(sys.stdin)
text = request["customerText"]
# Timestamps and the contract's prose are not part of the pinned input.
request["messages"] = [message | {"at": None} for message in request["messages"]]
request["outputContract"] = sorted(request["outputContract"])
variables = {name: value for name, value in os.environ.items() if name.startswith("VOICE_TESTOPS_")}
Path("last-driver-input.json").write_text(json.dumps({"request": request, "variables": variables}))

if text == "Agent error.":
    sys.exit(1)
if text == "Setup error.":
    sys.exit(78)
is_faulty = text.startswith("Faulty")
if text == "Flaky.":
    marker_path = Path("flaky-marker")
    is_faulty = not marker_path.exists()
    marker_path.touch()
if text.startswith("Latency"):
    reply = {"spoken": f"{text} Noted.", "latencyMs": int(text.split()[1]) * 1000}
else:
    reply = FAULTY_REPLY | {"latencyMs": 90000} if is_faulty else COMPLETE_REPLY | {"latencyMs": 700}
print(json.dumps(reply))
