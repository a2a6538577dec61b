"""The in-process synthesizers, Piper and Kokoro. Each imports its libraries on first use."""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.speech.models import KOKORO_REPOSITORY, PIPER_REPOSITORY, ModelStore, convert_load_errors
from voicetestops.speech.tts.base import SpeechSynthesizer
from voicetestops.text.normalization import normalize_characters

_PIPER_VOICE_NAME = re.compile(r"(?P<language>[a-z]{2,3})_[A-Z]{2}-\w+-\w+")
_KOKORO_VOICE_NAME = re.compile(r"[abz][fm]_[a-z]+")
_KOKORO_SAMPLE_RATE = 24_000
#: At full speed, the Mandarin voices are hard to understand over a narrowband channel.
_KOKORO_MANDARIN_SPEED = 0.88
_KOKORO_MAX_TOKENS = 500
#: A chunk ends at punctuation where possible.
_KOKORO_CHUNK = re.compile(rf".{{1,{_KOKORO_MAX_TOKENS}}}(?:[,.!?;] |$)|.{{1,{_KOKORO_MAX_TOKENS}}}")
#: Maps standard IPA to the symbols that Kokoro was trained on. Applied in order.
_KOKORO_SYMBOLS = {
    "˧˩˧": "↓",
    "˧˥": "↗",
    "˥˩": "↘",
    "˥": "→",
    "ɻ̩": "ɨ",
    "ɹ̩": "ɨ",
    "ʈʂ": "ꭧ",
    "tɕ": "ʨ",
    "ts": "ʦ",
}


def get_voice_language(voice: str) -> str | None:
    """Returns the language of a Piper or Kokoro voice name, or None if `voice` is neither."""
    if piper_match := _PIPER_VOICE_NAME.fullmatch(voice):
        return piper_match["language"]
    if _KOKORO_VOICE_NAME.fullmatch(voice):
        return "zh" if _is_kokoro_mandarin_voice(voice) else "en"
    return None


def load_embedded_synthesizer(models: ModelStore, voice: str, speed: float = 1) -> SpeechSynthesizer:
    """Returns the synthesizer for a Piper or Kokoro voice name, and downloads any missing model file."""
    if _PIPER_VOICE_NAME.fullmatch(voice):
        return PiperSynthesizer(models, voice, speed)
    return KokoroSynthesizer(models, voice, speed)


class PiperSynthesizer:
    """Synthesizes with a Piper voice, such as en_US-john-medium."""

    def __init__(self, models: ModelStore, voice: str, speed: float = 1) -> None:
        from piper_tts import PiperConfig, PiperVoice, SynthesisConfig

        locale, speaker, quality = voice.split("-")
        model_file = f"{get_voice_language(voice)}/{locale}/{speaker}/{quality}/{voice}.onnx"
        model_path = models.fetch_voice_file(PIPER_REPOSITORY, model_file)
        config_path = models.fetch_voice_file(PIPER_REPOSITORY, f"{model_file}.json")
        with convert_load_errors(model_path, config_path):
            config = PiperConfig.from_dict(json.loads(config_path.read_bytes()))
            self._voice = PiperVoice(session=_open_session(model_path), config=config)
        # Without random variation, the output is the same on every machine.
        self._synthesis_config = SynthesisConfig(
            length_scale=config.length_scale / speed, noise_scale=0, noise_w_scale=0
        )

    def synthesize(self, text: str) -> AudioBuffer:
        """Returns `text` as speech, with one second of silence after each sentence."""
        rate = self._voice.config.sample_rate
        sentences = [
            np.pad(sentence.audio_int16_array, (0, rate))
            for sentence in self._voice.synthesize(text, self._synthesis_config)
        ]
        return AudioBuffer(np.concatenate([np.zeros(0, np.int16), *sentences]), rate)


class KokoroSynthesizer:
    """Synthesizes Mandarin or English with a Kokoro voice, such as zf_xiaoxiao."""

    def __init__(self, models: ModelStore, voice: str, speed: float = 1) -> None:
        # The small voice file comes first, so that an unknown voice fails before the large download.
        style_path = models.fetch_voice_file(KOKORO_REPOSITORY, f"voices/{voice}.bin")
        model_path = models.fetch_voice_file(KOKORO_REPOSITORY, "onnx/model.onnx")
        tokenizer_path = models.fetch_voice_file(KOKORO_REPOSITORY, "tokenizer.json")
        self._is_mandarin = _is_kokoro_mandarin_voice(voice)
        self._speed = speed * (_KOKORO_MANDARIN_SPEED if self._is_mandarin else 1)
        with convert_load_errors(style_path, model_path, tokenizer_path):
            self._session = _open_session(model_path)
            self._token_ids: dict[str, int] = json.loads(tokenizer_path.read_bytes())["model"]["vocab"]
            self._styles_by_token_count = np.fromfile(style_path, "<f4").reshape(-1, 1, 256)

    def synthesize(self, text: str) -> AudioBuffer:
        """Returns `text` as speech."""
        words = _phonemize_mandarin(text) if self._is_mandarin else _phonemize_english(text)
        chunks = [self._synthesize_chunk(chunk) for chunk in _KOKORO_CHUNK.findall(" ".join(words))]
        return AudioBuffer.from_floats(np.concatenate([np.zeros(0), *chunks]), _KOKORO_SAMPLE_RATE)

    def _synthesize_chunk(self, phonemes: str) -> NDArray[np.float32]:
        token_ids = [self._token_ids[symbol] for symbol in phonemes if symbol in self._token_ids]
        inputs = {
            "input_ids": np.array([[0, *token_ids, 0]], np.int64),
            "style": self._styles_by_token_count[len(token_ids)],
            "speed": np.array([self._speed], np.float32),
        }
        return np.ravel(self._session.run(None, inputs)[0])


def _open_session(model_path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Threads that busy-wait would take the cores from speech recognition.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model_path, options)


def _is_kokoro_mandarin_voice(voice: str) -> bool:
    return voice.startswith("z")


def _phonemize_english(text: str) -> list[str]:
    """Returns the phonemes of each sentence."""
    from piper_tts.phonemize_espeak import ESPEAK_LOCK, EspeakPhonemizer

    with ESPEAK_LOCK:  # The library's state is global.
        return ["".join(sentence) for sentence in EspeakPhonemizer().phonemize("en-us", text)]


def _phonemize_mandarin(text: str) -> list[str]:
    """Returns the phonemes of each word, with any punctuation that follows it."""
    import cn2an
    import rjieba

    text = normalize_characters(text).replace("。", ".").replace("、", ",")
    text = re.sub(r"(?<=\d)\s*[-~]\s*(?=\d)", "到", text)  # A numeric range.
    text = cn2an.transform(text, "an2cn")
    words = []
    for han_text, latin_word, punctuation in re.findall(r"([\u3400-\u9fff]+)|([a-z']+)|([,.!?;])", text):
        if han_text:
            words += [_phonemize_mandarin_word(word) for word in rjieba.cut(han_text)]
        elif latin_word:
            words += _phonemize_english(latin_word)
        elif words:
            words[-1] += punctuation
    return words


def _phonemize_mandarin_word(word: str) -> str:
    from pinyin_to_ipa import pinyin_to_ipa
    from pypinyin import Style, lazy_pinyin

    syllables = lazy_pinyin(word, style=Style.TONE3, neutral_tone_with_five=True, errors="ignore")
    phonemes = "".join("".join(pinyin_to_ipa(syllable)[0]) for syllable in syllables)
    for ipa_symbol, kokoro_symbol in _KOKORO_SYMBOLS.items():
        phonemes = phonemes.replace(ipa_symbol, kokoro_symbol)
    return phonemes
