"""Keeps secrets out of stored conversations, in a way that only the holder of a secret can reverse.

A check may be about a secret, as that the agent never says a staff code, so masking alone would change its
verdict. Each occurrence, however it is spelled or dictated, is encrypted with a key derived from that secret.
"""

import json
import re
from collections.abc import Iterable, Sequence
from hashlib import pbkdf2_hmac, shake_256
from typing import Any

from voicetestops.redaction import MASK
from voicetestops.redaction.redactor import compile_secret_pattern

#: About 10 ms, which is spent on the event loop, once for each secret that occurs.
_KEY_ITERATION_COUNT = 20_000
_KEY_ID_LENGTH = 8
#: The fields that hold the agent's or the suite's own JSON, where keys and numbers are data too.
_FREE_FORM_FIELDS = frozenset(
    {"summary", "state", "audio", "arguments", "result", "fetched_state", "caller_facts", "controls"}
)
#: The fields of our own enumerations, ids and paths, which a secret such as "agent" must not alter.
_STRUCTURAL_FIELDS = frozenset(
    {"kind", "hungUpBy", "agentChannel", "end_reason", "cut_short_by", "id", "recording"}
    | {"sipCallId", "sipTrace"}
)


class SecretSealer:
    """Seals and unseals the occurrences of `secrets` in the data of one run."""

    def __init__(self, secrets: Iterable[str], salt: str) -> None:
        """`salt` is random, so no agent's text can pass for a token."""
        self._patterns = {
            secret: pattern for secret in secrets if (pattern := compile_secret_pattern([secret]))
        }
        self._any_secret_pattern = compile_secret_pattern(self._patterns)
        self._salt = salt
        self._keys: dict[str, bytes] = {}
        self._token_prefix = f"[sealed:{salt}:"
        fields = re.escape(self._token_prefix) + r"(\w+):(\d+):(\w+)"
        self._text_token_pattern = re.compile(rf"{fields}\]")
        self._number_token_pattern = re.compile(rf'"{fields}:number\]"')
        #: The number of occurrences that have been sealed.
        self.sealed_count = 0

    def derive_key(self, secret: str) -> bytes:
        """Returns a key that is slow to test a guess of `secret` against."""
        if secret not in self._keys:
            password = secret.encode(errors="surrogatepass")
            self._keys[secret] = pbkdf2_hmac("sha256", password, self._salt.encode(), _KEY_ITERATION_COUNT)
        return self._keys[secret]

    def seal_data(self, data: Any) -> Any:
        """Returns a dumped model with a token in place of each secret."""
        return self._seal_fields(data) if self._any_secret_pattern else data

    def unseal_json(self, text: str) -> tuple[str, bool]:
        """Returns `text` without tokens, and whether any became MASK since its secret is unknown."""
        if self._token_prefix not in text:
            return text, False
        keys = {_get_key_id(key): key for key in map(self.derive_key, self._patterns)}
        has_unknown_secret = False

        def unseal_token(token: re.Match[str], mask: str) -> str:
            nonlocal has_unknown_secret
            key_id, nonce, ciphertext = token.groups()
            if key_id not in keys:
                has_unknown_secret = True
                return mask
            return _apply_keystream(bytes.fromhex(ciphertext), keys[key_id], nonce).decode()

        text = self._number_token_pattern.sub(lambda token: unseal_token(token, json.dumps(MASK)), text)
        text = self._text_token_pattern.sub(lambda token: unseal_token(token, MASK), text)
        return text, has_unknown_secret

    def _seal_fields(self, value: Any) -> Any:
        """Seals our own structure, whose keys and numbers are never secret."""
        if isinstance(value, str):
            return self._seal_text(value)
        if isinstance(value, list | tuple):
            return [self._seal_fields(item) for item in value]
        if not isinstance(value, dict):
            return value
        sealed = dict(value)
        for key, item in value.items():
            if not item or key in _STRUCTURAL_FIELDS:
                continue
            if key in _FREE_FORM_FIELDS:
                sealed[key] = self._seal_json(item)
            else:
                sealed[key] = self._seal_clips(item) if key == "clips" else self._seal_fields(item)
        return sealed

    def _seal_json(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._seal_text(value)
        if isinstance(value, list | tuple):
            return list(map(self._seal_json, value))
        if isinstance(value, dict):
            return {self._seal_json(key): self._seal_json(item) for key, item in value.items()}
        if type(value) in (int, float) and (secret := self._find_secret(digits := json.dumps(value))):
            return self._create_token(secret, digits, ":number")
        return value

    def _seal_clips(self, clips: Sequence[dict[str, Any]]) -> Any:
        """A dictated secret spans words and clips, so all of a reply that has one are sealed."""
        secret = self._find_secret(" ".join(clip["text"] for clip in clips))
        if secret is None:
            return self._seal_fields(clips)

        def seal_whole(text: str) -> str:
            return self._create_token(secret, json.dumps(text)[1:-1])

        return [
            clip
            | {
                "text": seal_whole(clip["text"]),
                "word_confidences": [
                    (seal_whole(word), confidence) for word, confidence in clip["word_confidences"]
                ],
                "phrase_log_ratios": self._seal_fields(clip.get("phrase_log_ratios", ())),
            }
            for clip in clips
        ]

    def _seal_text(self, text: str) -> str:
        assert self._any_secret_pattern
        return self._any_secret_pattern.sub(self._seal_match, text)

    def _seal_match(self, match: re.Match[str]) -> str:
        if match[0] == MASK:
            return MASK
        secret = next(secret for secret, pattern in self._patterns.items() if pattern.fullmatch(match[0]))
        return self._create_token(secret, json.dumps(match[0])[1:-1])

    def _find_secret(self, text: str) -> str | None:
        return next((secret for secret, pattern in self._patterns.items() if pattern.search(text)), None)

    def _create_token(self, secret: str, json_fragment: str, suffix: str = "") -> str:
        self.sealed_count += 1
        key, nonce = self.derive_key(secret), str(self.sealed_count)
        ciphertext = _apply_keystream(json_fragment.encode(), key, nonce).hex()
        return f"{self._token_prefix}{_get_key_id(key)}:{nonce}:{ciphertext}{suffix}]"


def _get_key_id(key: bytes) -> str:
    return shake_256(key).hexdigest(_KEY_ID_LENGTH)


def _apply_keystream(content: bytes, key: bytes, nonce: str) -> bytes:
    keystream = shake_256(key + nonce.encode()).digest(len(content))
    return bytes(byte ^ key_byte for byte, key_byte in zip(content, keystream, strict=True))
