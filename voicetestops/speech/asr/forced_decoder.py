"""Runs Whisper's decoder on given tokens, against the audio that whisper.cpp encoded last."""

import ctypes
import re
from functools import cache
from itertools import pairwise
from typing import Any

import _pywhispercpp as whisper_cpp  # type: ignore[import-not-found]
import numpy as np
from numpy.typing import NDArray

from voicetestops.speech.asr.phrase_scoring import END_OF_TEXT, count_shared_prefix

#: Whisper's tokenizer merges bytes only within a word, a number or a run of punctuation.
_PIECE_PATTERN = re.compile(r"'(?:[stmd]|re|ve|ll)| ?[^\W\d_]+| ?\d+| ?(?:[^\s\w]|_)+|\s+")


class ForcedDecoder:
    """Valid until `context` encodes other audio. Implements `phrase_scoring.TokenModel`."""

    def __init__(self, context: Any, language: str, thread_count: int) -> None:
        self._context = context
        self._thread_count = thread_count
        self._prompt = [whisper_cpp.whisper_token_sot(context), whisper_cpp.whisper_token_not(context)]
        if whisper_cpp.whisper_is_multilingual(context):
            language_token = whisper_cpp.whisper_token_lang(context, whisper_cpp.whisper_lang_id(language))
            self._prompt[1:1] = [language_token, whisper_cpp.whisper_token_transcribe(context)]
        self.max_token_count: int = whisper_cpp.whisper_n_text_ctx(context) - len(self._prompt)
        #: The tokens in whisper.cpp's key-value cache.
        self._decoded_tokens: tuple[int, ...] = ()
        self._log_probabilities: dict[tuple[int, ...], NDArray[np.float32]] = {}
        self._pieces: dict[str, list[bytes]] = {}

    def tokenize(self, text: str) -> list[bytes]:
        """Applies byte pair encoding. whisper.cpp's longest-match tokenizer gives improbable sequences."""
        pieces = _PIECE_PATTERN.findall(text)
        for piece in pieces:
            if piece not in self._pieces:
                self._pieces[piece] = _merge_bytes(piece.encode(), _read_token_ids(self._context))
        return [token for piece in pieces for token in self._pieces[piece]]

    def get_log_probability(self, prefix: list[bytes], token: bytes) -> float:
        """Returns the log probability that `token` follows `prefix`."""
        token_ids = _read_token_ids(self._context)
        tokens = (*self._prompt, *(token_ids[item] for item in prefix))
        if tokens not in self._log_probabilities:
            self._log_probabilities[tokens] = self._decode(tokens)
        return float(self._log_probabilities[tokens][token_ids[token]])

    def _decode(self, tokens: tuple[int, ...]) -> NDArray[np.float32]:
        cached_count = count_shared_prefix(tokens[:-1], self._decoded_tokens)
        new_tokens = (ctypes.c_int * (len(tokens) - cached_count))(*tokens[cached_count:])
        library, pointer = _load_library(), _get_context_pointer(self._context)
        if library.whisper_decode(pointer, new_tokens, len(new_tokens), cached_count, self._thread_count):
            raise RuntimeError(f"whisper_decode failed on {len(tokens)} tokens.")
        self._decoded_tokens = tokens
        shape = (len(new_tokens), whisper_cpp.whisper_n_vocab(self._context))
        logits = np.ctypeslib.as_array(library.whisper_get_logits(pointer), shape)[-1]
        text_logits = logits[: whisper_cpp.whisper_token_eot(self._context) + 1]
        shifted_logits = text_logits - text_logits.max()
        return np.asarray(shifted_logits - np.log(np.exp(shifted_logits).sum()))


@cache
def _load_library() -> ctypes.CDLL:
    """pywhispercpp's own `whisper_get_logits` returns only the first logit."""
    library = ctypes.CDLL(whisper_cpp.__file__)
    library.whisper_get_logits.restype = ctypes.POINTER(ctypes.c_float)
    return library


def _get_context_pointer(context: Any) -> ctypes.c_void_p:
    """A pybind11 object starts with the address of its C++ value, which here holds only that pointer."""
    value_address = ctypes.c_size_t.from_address(id(context) + object.__basicsize__).value
    return ctypes.c_void_p.from_address(value_address)


@cache
def _read_token_ids(context: Any) -> dict[bytes, int]:
    end_id = whisper_cpp.whisper_token_eot(context)
    token_ids = {
        whisper_cpp.whisper_token_to_bytes(context, token_id): token_id for token_id in range(end_id)
    }
    return token_ids | {END_OF_TEXT: end_id}


def _merge_bytes(content: bytes, token_ids: dict[bytes, int]) -> list[bytes]:
    """A token's id is also the rank of the merge that forms it."""
    tokens = [bytes([byte]) for byte in content if bytes([byte]) in token_ids]
    while merges := [
        (token_ids[first + second], index)
        for index, (first, second) in enumerate(pairwise(tokens))
        if first + second in token_ids
    ]:
        _, index = min(merges)
        tokens[index : index + 2] = [tokens[index] + tokens[index + 1]]
    return tokens
