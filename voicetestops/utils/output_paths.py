"""Validates output paths before anything is written, and writes files without overwriting a user's edits."""

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from voicetestops.core.errors import OutputError
from voicetestops.utils.files import make_directory, write_atomically

_MAX_PATHS_LISTED = 5
_YAML_LINE_WIDTH = 110


class OutputFile(NamedTuple):
    """A text file to write."""

    path: Path
    text: str


class OutputPathGuard:
    """Rejects an output path that resolves to an input, or to another output of the same command.

    Every method raises OutputError. `flag` is the flag that set `path`, and prefixes the error message.
    """

    def __init__(self, inputs: Mapping[Path, str]) -> None:
        """`inputs` maps each input file to its description in error messages, such as "--seed"."""
        self._descriptions = {path.resolve(): description for path, description in inputs.items()}

    def reserve_path(self, path: Path, flag: str | None = None) -> None:
        """Records `path` as an output, unless it is already an input or an output."""
        resolved_path = path.resolve()
        if resolved_path in self._descriptions:
            raise _create_conflict_error(path, flag, self._descriptions[resolved_path])
        self._descriptions[resolved_path] = flag or "another output"

    def prepare_path(self, path: Path, flag: str, extra_inputs: Mapping[Path, str] | None = None) -> None:
        """Reserves `path`, creates its parent directory, and verifies that the directory is writable.

        `extra_inputs` are inputs that this output must not overwrite, although another output may.
        A device or pipe, such as /dev/stdout, is accepted unchecked, so several outputs can share it.
        """
        _reject_directory(path, flag)
        if path.exists() and not path.is_file():
            return
        for input_path, description in (extra_inputs or {}).items():
            if path.resolve() == input_path.resolve():
                raise _create_conflict_error(path, flag, description)
        self.reserve_path(path, flag)
        try:
            make_directory(path.parent)
        except OSError as error:
            raise _create_error(flag, f"cannot make {path.parent}: {error.strerror}.") from error
        if not os.access(path.parent, os.W_OK):
            raise _create_error(flag, f"{path.parent} is not writable.")


def validate_output_paths(paths: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raises OutputError if one of `paths` is a directory, is one of `inputs`, or occurs twice."""
    guard = OutputPathGuard(dict.fromkeys(inputs, "an input"))
    for path in paths:
        _reject_directory(path)
        guard.reserve_path(path)


def reject_existing_files(paths: Iterable[Path]) -> None:
    """Raises OutputError if one of `paths` is an existing file."""
    existing_paths = [str(path) for path in paths if path.is_file()]
    if not existing_paths:
        return
    path_list = ", ".join(existing_paths[:_MAX_PATHS_LISTED])
    if len(existing_paths) > _MAX_PATHS_LISTED:
        path_list += f" and {len(existing_paths) - _MAX_PATHS_LISTED} more"
    raise OutputError(
        f"Output files already exist and may contain edits: {path_list}. "
        "Pass --force to overwrite them, or use other paths."
    )


def write_output_files(
    files: Sequence[OutputFile],
    *,
    force: bool,
    inputs: Iterable[Path] = (),
    updated_paths: Collection[Path] = (),
) -> list[Path]:
    """Validates every path, then writes each file atomically. Returns the paths, in order.

    Without `force`, an existing file with different content is an OutputError. `updated_paths` are exempt,
    because their new content was derived from their current content.
    """
    paths = [file.path for file in files]
    validate_output_paths(paths, inputs)
    if not force:
        reject_existing_files(
            path
            for path, text in files
            if path not in updated_paths and path.is_file() and path.read_bytes() != text.encode()
        )
    for path in paths:
        make_directory(path.parent)
    for path, text in files:
        write_atomically(path, text)
    return paths


def is_yaml_path(path: Path) -> bool:
    """Returns whether `path` has a YAML file extension."""
    return path.suffix.lower() in (".yaml", ".yml")


def serialize_data(data: object, path: Path | None = None) -> str:
    """Returns `data` as YAML if `path` has a YAML file extension, and otherwise as JSON."""
    json_text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    if path is None or not is_yaml_path(path):
        return json_text
    import yaml  # Imported here, since most commands that validate paths write no YAML.

    # The JSON round trip copies shared objects, which YAML would write as anchors and aliases.
    return yaml.safe_dump(json.loads(json_text), allow_unicode=True, sort_keys=False, width=_YAML_LINE_WIDTH)


def _reject_directory(path: Path, flag: str | None = None) -> None:
    if path.is_dir():
        raise _create_error(flag, f"{path} is a directory. Specify a file path.")


def _create_conflict_error(path: Path, flag: str | None, description: str) -> OutputError:
    return _create_error(flag, f"{path} is also {description}. Use a different output path.")


def _create_error(flag: str | None, message: str) -> OutputError:
    return OutputError(f"{flag}: {message}" if flag else message)
