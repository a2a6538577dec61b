"""Locates bundled files, and writes files atomically."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

OUTPUT_DIRECTORY = Path(".voice-testops")

_PACKAGE_DIRECTORY = Path(__file__).parent.parent


def get_bundled_path(path: Path) -> Path:
    """Resolves a path such as `examples/...`: inside the package in a wheel, or beside it in a checkout."""
    is_wheel = (_PACKAGE_DIRECTORY / "examples").is_dir()
    root_directory = _PACKAGE_DIRECTORY if is_wheel else _PACKAGE_DIRECTORY.parent
    return root_directory / path


def find_input(path: Path) -> Path:
    """Returns `path`, or the bundled example at that path if the user has no such file."""
    if not path.exists() and path.parts[:1] == ("examples",) and get_bundled_path(path).exists():
        return get_bundled_path(path)
    return path


def make_directory(directory: Path) -> None:
    """Creates `directory` and its parents. If it is in OUTPUT_DIRECTORY, adds a .gitignore file there."""
    directory.mkdir(parents=True, exist_ok=True)
    if directory.is_relative_to(OUTPUT_DIRECTORY):
        # Reports and recordings contain callers' speech, and must not be committed by accident.
        ignore_path = OUTPUT_DIRECTORY / ".gitignore"
        # Rewriting a file waits for the disk, which would stall the calls in progress.
        if not (ignore_path.is_file() and ignore_path.stat().st_size):
            ignore_path.write_text("*\n")


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` if the block exits without an exception."""
    if path.exists() and not path.is_file():
        yield path  # A device or a pipe, such as /dev/stdout, is written directly and never replaced.
        return
    make_directory(path.parent)
    target_path = path.resolve()
    # A process id would not be unique, since containers that share a directory can have the same one.
    temporary_path = target_path.with_name(f".{uuid4().hex}.{target_path.name}")
    try:
        yield temporary_path
        temporary_path.replace(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    """Writes `text` as UTF-8, so that a reader never sees a partial file."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
