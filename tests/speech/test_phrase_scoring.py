"""The scores that Whisper gives to a phrase in place of a part of its transcript."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from voicetestops.core.asr import MIN_LOG_RATIO, FallbackRequest, PhraseScore
from voicetestops.settings.speech import ModelOptions
from voicetestops.speech.asr.base import run_fallback_pass
from voicetestops.speech.asr.phrase_scoring import END_OF_TEXT, score_phrases
from voicetestops.speech.asr.spellings import list_spellings
from voicetestops.speech.asr.whisper import WhisperRecognizer
from voicetestops.speech.models import ModelStore
from voicetestops.speech.tts.voices import VoiceSet


class CharacterModel:
    """Has a token for each character. `log_probabilities` has the likely characters of each position."""

    max_token_count = 20

    def __init__(self, *log_probabilities):
        self._log_probabilities = log_probabilities

    def tokenize(self, text):
        return [character.encode() for character in text]

    def get_log_probability(self, prefix, token):
        index = min(len(prefix), len(self._log_probabilities) - 1)
        return self._log_probabilities[index].get(token.decode(), -20)


@pytest.mark.parametrize(
    ("phrase", "expected_log_ratio", "expected_text"),
    [("空调", -2, "空桥"), ("空桥", 0, ""), ("冰箱", MIN_LOG_RATIO, ""), ("调了", -2, "桥了")],
)
def test_score_is_that_of_the_best_position(phrase, expected_log_ratio, expected_text):
    model = CharacterModel(
        {"修": 0}, {"空": -0.5}, {"桥": -1, "调": -3}, {"了": 0}, {END_OF_TEXT.decode(): 0}
    )
    scores = score_phrases(model, "修空桥了", {phrase: [phrase]})
    assert scores == (PhraseScore(phrase, expected_log_ratio, expected_text),)


@pytest.mark.parametrize("transcript", ["", "。", "好" * 11])
def test_transcript_without_words_or_beyond_the_context_has_no_score(transcript):
    assert score_phrases(CharacterModel({}), transcript, {"空调": ["空调"]}) == ()


@pytest.mark.parametrize(
    ("phrase", "language", "expected_spellings"),
    [
        ("city hall", "en", {"city hall", "City hall", "City Hall"}),
        ("9:30", "en", {"9:30", "9.30", "930"}),
        ("十五天", "zh", {"十五天", "15天"}),
        ("退還", "zh", {"退还"}),
        # Whisper would write each of these in a way that is not listed.
        ("seven thirty", "en", set()),
        ("$1200", "en", set()),
        ("can't come", "en", set()),
        ("Dr Lee", "en", set()),
        ("Rathaus", "de", set()),
    ],
)
def test_phrase_is_scored_only_if_its_spellings_are_known(phrase, language, expected_spellings):
    assert set(list_spellings([phrase], language).get(phrase, ())) == expected_spellings


@pytest.mark.filterwarnings("error::UserWarning")
def test_numerals_that_form_no_number_are_spelled_without_a_warning():
    assert list_spellings(["百十来人"], "zh") == {"百十来人": ("百十来人",)}


def run_request(model_path, audio, language, request):
    async def run_and_close():
        async with AsyncExitStack() as stack:
            recognizer = WhisperRecognizer(model_path)
            stack.push_async_callback(recognizer.close)
            return await run_fallback_pass(recognizer, audio, language, request)

    return asyncio.run(run_and_close())


def test_spoken_phrase_scores_above_a_wrong_transcript(model_store, synthesize_speech):
    audio = synthesize_speech("The library opens on Monday at noon.")
    request = FallbackRequest(0, ("Monday", "museum"), "The library opens on Friday at noon.")

    spoken, absent = run_request(
        model_store.fetch_whisper_model("base.en"), audio, "en", request
    ).phrase_scores

    assert spoken.replaced_text == "Friday"
    assert spoken.log_ratio > 3
    assert absent.log_ratio < -3


def test_scored_phrase_does_not_change_a_mandarin_transcript(model_store, mandarin_voice_directory):
    options = ModelOptions(cache_dir=model_store.cache_directory, voice_dir=mandarin_voice_directory)
    audio = VoiceSet(ModelStore(options, print), {"zh": "zf_xiaoxiao"}).synthesize("我们明天上午见。", "zh")
    request = FallbackRequest(1, ("明天", "周末休息"))

    result = run_request(model_store.fetch_whisper_model("base"), audio, "zh", request)

    assert "明天上午" in result.text
    assert {score.phrase: score.log_ratio for score in result.phrase_scores} == {
        "明天": 0,
        "周末休息": MIN_LOG_RATIO,
    }
