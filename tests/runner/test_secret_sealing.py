"""Secrets in stored conversations."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from voicetestops.runner.stored.model import encode_line
from voicetestops.runner.stored.secrets import SecretSealer

SECRETS = ['p@ss "w\\örd/', "47119", "agent"]
SPELLINGS = [
    *SECRETS,
    "4 7 1 1 9",
    "Four seven one one nine",
    "p%40ss%20%22w%5C%C3%B6rd%2F",
    "[secret]",
    "\ud800",
]
TEXTS = st.lists(st.sampled_from(SPELLINGS) | st.text(max_size=3), max_size=4).map("".join)
JSON_VALUES = st.recursive(
    TEXTS | st.sampled_from([47119, 147119.5, 0, True, None]),
    lambda children: st.lists(children, max_size=2) | st.dictionaries(TEXTS, children, max_size=2),
    max_leaves=5,
)
SEALER = SecretSealer(SECRETS, "salt")


@settings(max_examples=60)
@given(TEXTS, JSON_VALUES)
def test_sealing_is_reversed_exactly_by_the_secrets_only(spoken, state):
    data = {"spoken": spoken, "state": state, "hungUpBy": "agent", "latency_ms": 47119}

    line = encode_line(SEALER.seal_data(data)).decode()

    assert json.loads(SEALER.unseal_json(line)[0]) == json.loads(json.dumps(data))
    masked = json.loads(SecretSealer([], "salt").unseal_json(line)[0])
    assert (masked.pop("hungUpBy"), masked.pop("latency_ms")) == ("agent", 47119)
    assert not [secret for secret in SECRETS if json.dumps(secret)[1:-1] in json.dumps(masked)]


def test_secret_that_is_dictated_across_clips_is_sealed_in_every_word():
    clips = [
        {"text": text, "word_confidences": [[word, 0.9] for word in text.split()], "phrase_log_ratios": []}
        for text in ("It is four seven,", "one one nine.")
    ]

    line = encode_line(SEALER.seal_data({"clips": clips})).decode()

    assert not [word for word in ("four", "seven", "one", "nine") if word in line]
    assert json.loads(SEALER.unseal_json(line)[0]) == {"clips": clips}
