"""Downloads and caches model files."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from platformdirs import user_cache_path

from voicetestops.core.errors import ConfigurationError, DependencyError
from voicetestops.settings.speech import ModelOptions
from voicetestops.speech.ggml import WHISPER_SOURCE_FILES, convert_whisper_model
from voicetestops.speech.integrity import delete_record, has_record, is_intact, record_checksum
from voicetestops.utils.files import replace_atomically

logger = logging.getLogger(__name__)

# Libraries read these variables when they load. Every engine imports this module first.
# Otherwise ONNX Runtime sends telemetry and stores a device id.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# Otherwise whisper.cpp's threads busy-wait for each other, which is very slow on a loaded machine.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

#: The largest model. It hallucinates words for hiss or a tone, where the others output a tag like [music].
WHISPER_TURBO = "large-v3-turbo"
WHISPER_SIZES = ("tiny", "base", "small", "medium", WHISPER_TURBO)
_ENGLISH_VARIANTS = {"base": "base.en", "small": "small.en"}
#: whisper.cpp's 4-bit kernels take two thirds of the time of its 8-bit ones.
_QUANTIZATION_BITS = {
    "tiny": 8,
    "base": 4,
    "base.en": 4,
    "small": 4,
    "small.en": 4,
    "medium": 8,
    WHISPER_TURBO: 4,
}

PIPER_REPOSITORY = "rhasspy/piper-voices"
KOKORO_REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
#: The commit of each Hugging Face repository, so that a change upstream cannot change a verdict.
_REVISIONS = {
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-base.en": "911407f4214e0e1d82085af863093ec0b66f9cd6",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "openai/whisper-small.en": "e8727524f962ee844a7319d92be39ac1bd25655a",
    "openai/whisper-medium": "abdf7c39ab9d0397620ccaea8974cc764cd0953e",
    "openai/whisper-large-v3-turbo": "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
    PIPER_REPOSITORY: "787e2bde51f316fdd6727dbe37b765f37c766413",
    KOKORO_REPOSITORY: "1939ad2a8e416c0acfeecc08a694d14ef25f2231",
}
#: The digests of those commits' conversions, which verify a cached model that has no checksum record.
_GGML_SHA256 = {
    "tiny": "45726212edf0dbe49606d2eeacec703a9230c8f1d5a78a71dea3a61b270a70c0",
    "base": "3d0058845239b2d5c4666cfb62f59747a99190473cb7cee52c4bba7bcbde87d4",
    "base.en": "a94965543514377c1528a1beefe6484926bd7fd48d68602cd5ebb6e38ab045f6",
    "small": "b312e7138307bfaf55501850c8c58a35a0a2f8a6b1d40f049dcf42834567ed04",
    "small.en": "3c319fbe2fd8804e44f4090e7f1fe673fe6111c1ea7ed61d74fb451eb18e2616",
    "medium": "ec6d7aa7d7c58f9a64aa339593d25e4bb287004578184c9e420f930e3dc0c1f8",
    WHISPER_TURBO: "732f15b1c55317a7ab68ced035d4ea6f0c0e53773621d18d4f1eb3e581624260",
}
_MAX_HUB_TIMEOUT_S = 24 * 60 * 60
_GGML_FILE_SIGNATURE = b"lmgg"
_SILERO_REQUIREMENT = "silero-vad==6.3"
_SILERO_SHA256 = "f6f4407b41e05e277e7f5cfd9b9ae957b1dfe763c6076a934734c0b448e09b31"


class ModelStore:
    """Returns the paths of model files, and downloads each one that is missing or corrupt."""

    def __init__(self, options: ModelOptions, notify: Callable[[str], None]) -> None:
        """`notify` receives a message before each download."""
        self.cache_directory = options.cache_dir or user_cache_path("voice-agent-testops")
        self._voice_directory = options.voice_dir
        self._notify = notify

    def fetch_voice_file(self, repository: str, file: str) -> Path:
        """Returns the path of `file` of a Hugging Face `repository`, preferring VOICE_TESTOPS_VOICE_DIR."""
        name = Path(file).name
        if self._voice_directory and (self._voice_directory / name).is_file():
            return self._voice_directory / name
        directory = self.cache_directory / "models" / repository
        path, revision = directory / file, _REVISIONS[repository]
        if is_intact(path, revision):
            return path
        hint = f"put {name} in a directory and set VOICE_TESTOPS_VOICE_DIR to it"
        if path.is_file() and not has_record(path):
            # The client replaces the file if it differs from the revision. Offline, it has to be trusted.
            with suppress(DependencyError):
                self._download_file(repository, file, directory, hint, is_forced=False)
        else:
            self._download_file(repository, file, directory, hint)
        record_checksum(path, revision)
        return path

    def fetch_whisper_model(self, model: str) -> Path:
        """Returns the path of a ggml file. `model` is the name of a Whisper model, or such a path."""
        size = model.lower()
        if size not in _QUANTIZATION_BITS:
            return _validate_ggml_file(Path(model).expanduser())
        bits = _QUANTIZATION_BITS[size]
        model_path = self.cache_directory / "models" / f"ggml-{size}-q{bits}_0.bin"
        repository = f"openai/whisper-{size}"
        if not is_intact(model_path, _REVISIONS[repository], _GGML_SHA256[size]):
            hint = "set VOICE_TESTOPS_WHISPER_MODEL to a ggml file"
            with (
                replace_atomically(model_path) as temporary_path,
                TemporaryDirectory(dir=model_path.parent) as source_directory,
            ):
                for file in WHISPER_SOURCE_FILES:
                    self._download_file(repository, file, Path(source_directory), hint)
                convert_whisper_model(Path(source_directory), temporary_path, bits)
            record_checksum(model_path, _REVISIONS[repository])
        return model_path

    def fetch_vad_model(self) -> Path:
        """Returns the path of the Silero VAD model."""
        model_path = self.cache_directory / "models" / f"{_SILERO_REQUIREMENT.replace('==', '-')}.onnx"
        if not is_intact(model_path, known_sha256=_SILERO_SHA256):
            self._notify(f"Downloading {_SILERO_REQUIREMENT}, once.")
            with (
                replace_atomically(model_path) as temporary_path,
                TemporaryDirectory(dir=model_path.parent) as wheel_directory,
            ):
                temporary_path.write_bytes(_download_silero_weights(Path(wheel_directory)))
        return model_path

    def _download_file(
        self, repository: str, file: str, directory: Path, hint: str, *, is_forced: bool = True
    ) -> None:
        """Unless `is_forced`, an existing file that matches the pinned revision is kept."""
        if is_forced:
            self._notify(f"Downloading {file} of {repository}, once.")
        logger.debug("Downloading %s of %s", file, repository)
        try:
            download_hub_file(
                repository, file, directory, is_forced=is_forced and (directory / file).exists()
            )
        except Exception as error:  # The client also propagates the exceptions of its HTTP library.
            raise DependencyError(
                f"Cannot download {file} of {repository} from huggingface.co ({type(error).__name__}). "
                f"Check the network and the free space in {self.cache_directory}, or {hint}."
            ) from error


def select_whisper_model(model: str, language: str) -> str:
    """Returns `model`, or its English-only variant if it has one and `language` is English."""
    return _ENGLISH_VARIANTS.get(model.lower(), model) if language == "en" else model


def download_hub_file(repository: str, file: str, directory: Path, *, is_forced: bool = False) -> Path:
    """Downloads `file` at the pinned revision of `repository` into `directory`, with a progress bar."""
    from huggingface_hub import constants, hf_hub_download  # Slow to import, and needed only here.

    # Hub mirrors recommend an HF_HUB_ETAG_TIMEOUT of decades, which overflows the timeout of epoll.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_HUB_TIMEOUT_S)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_HUB_TIMEOUT_S)
    path = hf_hub_download(
        repository, file, revision=_REVISIONS[repository], local_dir=directory, force_download=is_forced
    )
    return Path(path)


@contextmanager
def convert_load_errors(*paths: Path) -> Iterator[None]:
    """Raises DependencyError if the block fails to load the voice files at `paths`."""
    try:
        yield
    except Exception as error:  # ONNX Runtime's exceptions have no common base class.
        for path in paths:
            delete_record(path)  # The next run compares a cached file with its repository.
        raise DependencyError(
            f"Cannot load the voice from {', '.join(map(str, paths))} ({type(error).__name__}). "
            "Delete or replace the corrupt file."
        ) from error


def _download_silero_weights(wheel_directory: Path) -> bytes:
    """Extracts the model from its wheel, which is its only distribution and would install PyTorch."""
    logger.debug("Downloading %s with pip", _SILERO_REQUIREMENT)
    command = [sys.executable, "-P", "-m", "pip", "download", "--disable-pip-version-check", "--no-deps"]
    command += ["--only-binary=:all:", "-d", str(wheel_directory), _SILERO_REQUIREMENT]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise DependencyError(f"pip cannot download {_SILERO_REQUIREMENT} ({last_line}). Check the network.")
    with ZipFile(next(wheel_directory.glob("*.whl"))) as wheel:
        weights = wheel.read("silero_vad/data/silero_vad.onnx")
    if sha256(weights).hexdigest() != _SILERO_SHA256:
        raise DependencyError(
            f"The model in {_SILERO_REQUIREMENT} has an unexpected SHA-256 digest. Check pip's index."
        )
    return weights


def _validate_ggml_file(path: Path) -> Path:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_GGML_FILE_SIGNATURE)) == _GGML_FILE_SIGNATURE:
                return path
    raise ConfigurationError(
        f"VOICE_TESTOPS_WHISPER_MODEL: {path} is not a ggml file. "
        f"Set it to the path of one, or to one of {', '.join(WHISPER_SIZES)}."
    )
