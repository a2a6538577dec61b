"""Converts OpenAI's published Whisper weights to whisper.cpp's ggml format, quantized to 8 or 4 bits."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

_CONFIG_FILE = "config.json"
_VOCABULARY_FILE = "vocab.json"
_WEIGHTS_FILE = "model.safetensors"
WHISPER_SOURCE_FILES = (_CONFIG_FILE, _VOCABULARY_FILE, _WEIGHTS_FILE)

_MAGIC_NUMBER = 0x67676D6C
#: The keys of config.json whose values form the header, in order.
_HEADER_KEYS = (
    "vocab_size",
    "max_source_positions",
    "d_model",
    "encoder_attention_heads",
    "encoder_layers",
    "max_target_positions",
    "d_model",
    "decoder_attention_heads",
    "decoder_layers",
    "num_mel_bins",
)
_TEXT_TOKEN_COUNT = 50257
#: Type codes in version 2 of ggml's quantization format.
_FILE_TYPES_BY_BITS = {8: 2007, 4: 2002}
_MATRIX_TYPES_BY_BITS = {8: 8, 4: 2}
_FLOAT32_TYPE = 0
_FLOAT16_TYPE = 1
_WEIGHTS_PER_BLOCK = 32
#: Maps tensor names of the transformers library to OpenAI's. Applied in order.
_TENSOR_NAME_REPLACEMENTS = {
    "model.": "",
    ".layers.": ".blocks.",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}


def convert_whisper_model(source_directory: Path, output_path: Path, bits: int) -> None:
    """Converts the WHISPER_SOURCE_FILES in `source_directory` to a ggml file. `bits` is 8 or 4."""
    config = json.loads((source_directory / _CONFIG_FILE).read_bytes())
    vocabulary = json.loads((source_directory / _VOCABULARY_FILE).read_bytes())
    header_values = [config[key] for key in _HEADER_KEYS]
    mel_filters = build_mel_filters(config["num_mel_bins"])
    with output_path.open("wb") as output, safe_open(source_directory / _WEIGHTS_FILE, "numpy") as weights:
        output.write(_pack_integers(_MAGIC_NUMBER, *header_values, _FILE_TYPES_BY_BITS[bits]))
        output.write(_pack_integers(*mel_filters.shape) + mel_filters.tobytes())
        output.write(_pack_integers(_TEXT_TOKEN_COUNT))
        for token in _decode_tokens(vocabulary):
            output.write(_pack_integers(len(token)) + token)
        for name in sorted(set(weights.keys()) - {"proj_out.weight"}):
            output.write(_serialize_tensor(name, weights.get_tensor(name), bits))


def build_mel_filters(band_count: int) -> NDArray[np.float32]:
    """Returns equal-area triangular filters on Slaney's mel scale, which is linear up to 1 kHz (mel 15)."""
    log_step = np.log(6.4) / 27
    edges_mel = np.linspace(0, 15 + np.log(8) / log_step, band_count + 2)
    edges_hz = np.where(edges_mel < 15, edges_mel * 1000 / 15, 1000 * np.exp(log_step * (edges_mel - 15)))
    bin_frequencies_hz = np.linspace(0, 8000, 201)
    filters = [
        np.interp(bin_frequencies_hz, corners_hz, [0, 2 / np.ptp(corners_hz), 0])
        for corners_hz in np.lib.stride_tricks.sliding_window_view(edges_hz, 3)
    ]
    return np.array(filters, "<f4")


def _pack_integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def _decode_tokens(vocabulary: dict[str, int]) -> list[bytes]:
    """Reverses GPT-2's byte encoding, which maps each unprintable byte to a code point from 256 up."""
    unprintable_bytes = [byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()]
    bytes_by_code_point = dict(enumerate(unprintable_bytes, start=256))
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)[:_TEXT_TOKEN_COUNT]
    return [token.translate(bytes_by_code_point).encode("latin-1") for token in tokens]


def _serialize_tensor(name: str, values: NDArray[Any], bits: int) -> bytes:
    for original, replacement in _TENSOR_NAME_REPLACEMENTS.items():
        name = name.replace(original, replacement)
    if values.ndim == 2 and "positional" not in name:
        type_code = _MATRIX_TYPES_BY_BITS[bits]
        data = _quantize_matrix(values, bits)
    elif values.ndim == 3:
        type_code = _FLOAT16_TYPE
        data = values.astype("<f2").tobytes()
    else:
        type_code = _FLOAT32_TYPE
        data = values.astype("<f4").tobytes()
    if ".conv" in name and name.endswith(".bias"):
        values = values.reshape(-1, 1)
    return _pack_integers(values.ndim, len(name), type_code, *reversed(values.shape)) + name.encode() + data


def _quantize_matrix(values: NDArray[Any], bits: int) -> bytes:
    """Encodes each block as a float16 scale, followed by its weights as integer multiples of that scale."""
    blocks = values.astype(np.float32).reshape(-1, _WEIGHTS_PER_BLOCK)
    peaks = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1, keepdims=True), axis=1)
    scales = np.abs(peaks) / 127 if bits == 8 else peaks / -8
    quantized = np.round(blocks / np.where(scales, scales, 1)).astype(np.int8)
    if bits == 4:
        low_nibbles, high_nibbles = np.hsplit((quantized.clip(max=7) + 8).astype(np.uint8), 2)
        quantized = low_nibbles | (high_nibbles << 4)
    return np.hstack([scales.astype("<f2").view(np.uint8), quantized.view(np.uint8)]).tobytes()
