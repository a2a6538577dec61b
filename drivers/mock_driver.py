#!/usr/bin/env python3
"""A mock SIP driver that places no call. It tests a pipeline's use of the driver protocol, not an agent."""

import json
import math
import re
import struct
import sys
import wave
from pathlib import Path
from typing import Any

SAMPLE_RATE = 8000
TONE_DURATION_S = 1
TONE_FREQUENCY_HZ = 440
TONE_AMPLITUDE = 6000
MOCK_VOICE_METRICS = {"timeToFirstWordMs": 720, "turnLatencyMs": 4200, "asrConfidence": 0.93}


def choose_reply(request: dict[str, Any]) -> tuple[str, str]:
    """Returns the caller's intent and the text of the reply."""
    caller_text = request["customerText"].lower()
    if re.search("人工|真人|human|person", caller_text):
        return "handoff", "好的，我为您转人工，同事会尽快联系您。"
    if re.search("多少钱|价|费|price|cost|how much", caller_text):
        packages = request.get("merchant", {}).get("packages")
        price_quote = f"{packages[0]['name']}的价格是 {packages[0]['priceRange']}，" if packages else ""
        return "pricing", f"{price_quote}最终价格需要工作人员确认。"
    return "other", "我已为您记录，需要工作人员确认后答复。请留下您的电话。"


def build_summary(request: dict[str, Any], intent: str) -> dict[str, Any]:
    """Returns the lead summary, which includes a phone number if the caller's text has one."""
    caller_text = request["customerText"]
    summary = {
        "source": request.get("source", "phone"),
        "intent": intent,
        "need": caller_text,
        "questions": [caller_text],
        "level": "medium",
        "nextAction": "回电确认",
        "transcript": request.get("messages", []),
    }
    if phone_match := re.search(r"\d[\d -]{5,}\d", caller_text):
        summary["phone"] = phone_match[0]
    return summary


def write_tone(path: Path) -> None:
    """Writes a sine tone to `path` as a mono 16-bit WAV file."""
    samples = [
        round(TONE_AMPLITUDE * math.sin(2 * math.pi * TONE_FREQUENCY_HZ * index / SAMPLE_RATE))
        for index in range(SAMPLE_RATE * TONE_DURATION_S)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(SAMPLE_RATE)
        file.writeframes(struct.pack(f"={len(samples)}h", *samples))


def main() -> None:
    """Reads one request from stdin, and writes its reply to stdout."""
    request = json.load(sys.stdin.buffer)
    intent, reply_text = choose_reply(request)
    media_directory = Path(request.get("sip", {}).get("mediaDir", ".voice-testops/sip-media"))
    recording_path = media_directory / f"{request['scenarioId']}-turn-{request['turnIndex'] + 1}.wav"
    write_tone(recording_path)
    reply = {
        "spoken": reply_text,
        "summary": build_summary(request, intent),
        "audio": {
            "url": recording_path.resolve().as_uri(),
            "mimeType": "audio/wav",
            "durationMs": TONE_DURATION_S * 1000,
        },
        "voiceMetrics": MOCK_VOICE_METRICS,
    }
    print(json.dumps(reply))


if __name__ == "__main__":
    main()
