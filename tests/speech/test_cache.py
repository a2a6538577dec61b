"""Corrupt entries of the speech and model cache are made again, and downloads are pinned."""

import os
import re
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.core.errors import DependencyError
from voicetestops.settings.speech import ModelOptions
from voicetestops.speech import integrity, models
from voicetestops.speech.models import PIPER_REPOSITORY, WHISPER_SIZES, ModelStore
from voicetestops.speech.tts.voices import VoiceSet

VOICE_CONFIG_FILE = "en/en_US/john/medium/en_US-john-medium.onnx.json"
CORRUPTIONS = {
    "empty": lambda content: b"",
    "header only": lambda content: content[:44],
    "truncated": lambda content: content[:-100],
    "zeroed tail": lambda content: content[:-100] + bytes(100),
}
for_each_corruption = pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)


class ToneSynthesizer:
    call_count = 0

    def synthesize(self, text):
        self.call_count += 1
        return AudioBuffer.from_floats(0.3 * np.sin(np.arange(8000) / 5), 16_000)


@pytest.fixture
def store(tmp_path):
    return ModelStore(ModelOptions(cache_dir=tmp_path / "cache"), print)


@pytest.fixture
def downloaded_revisions(monkeypatch):
    """Replaces the download and the conversion of models, and lists the revision of each download."""
    revisions = []

    def download(repository, file, *, revision, local_dir, force_download):
        revisions.append(revision)
        path = Path(local_dir, file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"weights" * 100)
        return str(path)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(
        models, "convert_whisper_model", lambda _, path, _bits: path.write_bytes(b"lmgg" * 100)
    )
    return revisions


@for_each_corruption
def test_corrupt_speech_is_synthesized_again(store, corrupt):
    synthesizer = ToneSynthesizer()
    voices = VoiceSet(store, {"en": "tone"}, {"tone": synthesizer})
    expected_samples = voices.synthesize("Hello.", "en").samples
    (path,) = store.cache_directory.rglob("*.wav")
    path.write_bytes(corrupt(path.read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(voices.synthesize("Hello.", "en").samples, expected_samples)
    assert synthesizer.call_count == 2


def test_speech_is_synthesized_if_the_cache_cannot_be_written(store):
    store.cache_directory.write_text("not a directory")
    assert (
        VoiceSet(store, {"en": "tone"}, {"tone": ToneSynthesizer()}).synthesize("Hello.", "en").duration_s > 0
    )


@for_each_corruption
@pytest.mark.parametrize("has_record", [True, False])
def test_corrupt_whisper_model_is_converted_again(store, downloaded_revisions, corrupt, has_record):
    path = store.fetch_whisper_model("base")
    content = path.read_bytes()
    path.write_bytes(corrupt(content))
    if not has_record:
        integrity.delete_record(path)
    assert store.fetch_whisper_model("base").read_bytes() == content
    downloaded_revisions.clear()
    store.fetch_whisper_model("base")
    assert downloaded_revisions == []


@pytest.mark.parametrize("has_record", [True, False])
def test_corrupt_voice_file_is_downloaded_again(store, has_record):
    """Downloads a small file at its pinned revision."""
    path = store.fetch_voice_file(PIPER_REPOSITORY, VOICE_CONFIG_FILE)
    content = path.read_bytes()
    path.write_bytes(content[:-100])
    later_time = path.stat().st_mtime + 60  # The client trusts a file for a second after its download.
    os.utime(path, (later_time, later_time))
    if not has_record:
        integrity.delete_record(path)
    assert store.fetch_voice_file(PIPER_REPOSITORY, VOICE_CONFIG_FILE).read_bytes() == content


def test_download_succeeds_with_timeouts_that_overflow_epoll(store, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DOWNLOAD_TIMEOUT", 1_500_000_000)
    huggingface_hub.close_session()  # The timeout overflows only on a new connection.
    assert b"sample_rate" in store.fetch_voice_file(PIPER_REPOSITORY, VOICE_CONFIG_FILE).read_bytes()


def test_corrupt_vad_model_is_downloaded_again(store, model_store, monkeypatch):
    weights = model_store.fetch_vad_model().read_bytes()
    monkeypatch.setattr(models, "_download_silero_weights", lambda _: weights)
    store.fetch_vad_model().write_bytes(weights[:-1])
    assert store.fetch_vad_model().read_bytes() == weights


def test_intact_model_without_a_record_is_not_downloaded_again(store, model_store, monkeypatch):
    (store.cache_directory / "models").mkdir(parents=True)
    shutil.copy(model_store.fetch_whisper_model("base.en"), store.cache_directory / "models")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("downloaded"))
    store.fetch_whisper_model("base.en")


def test_every_download_names_a_commit_and_a_new_commit_replaces_the_file(
    store, downloaded_revisions, monkeypatch
):
    for size in WHISPER_SIZES:
        store.fetch_whisper_model(size)
    for repository in (PIPER_REPOSITORY, models.KOKORO_REPOSITORY):
        store.fetch_voice_file(repository, "voice.onnx")
    assert len(set(downloaded_revisions)) == len(WHISPER_SIZES) + 2
    assert all(re.fullmatch("[0-9a-f]{40}", revision) for revision in downloaded_revisions)
    monkeypatch.setitem(models._REVISIONS, PIPER_REPOSITORY, "newer")
    store.fetch_voice_file(PIPER_REPOSITORY, "voice.onnx")
    assert downloaded_revisions[-1] == "newer"


def test_large_file_is_hashed_again_once_it_was_modified(tmp_path):
    path = tmp_path / "model.bin"
    path.write_bytes(bytes(2**23))
    integrity.record_checksum(path)
    os.utime(path, (1, 1))
    assert integrity.is_intact(path)
    path.write_bytes(b"x" * 2**23)
    assert not integrity.is_intact(path)


def test_corrupt_file_in_the_voice_directory_is_reported_and_kept(tmp_path):
    paths = [tmp_path / f"en_US-john-medium.onnx{suffix}" for suffix in ("", ".json")]
    for path in paths:
        path.write_text("{")
    store = ModelStore(ModelOptions(cache_dir=tmp_path / "cache", voice_dir=tmp_path), print)
    with pytest.raises(DependencyError, match=re.escape(str(paths[0]))):
        VoiceSet(store, {"en": "en_US-john-medium"}).synthesize("Hello.", "en")
    assert all(path.exists() for path in paths)
