"""The output path validation that drafts and reports share."""

import os
from pathlib import Path

import pytest

from voicetestops.core.errors import OutputError
from voicetestops.utils.output_paths import OutputFile, OutputPathGuard, write_output_files


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_symlink_to_an_input_is_rejected():
    Path("link.json").symlink_to("seed.json")
    guard = OutputPathGuard({Path("seed.json"): "--seed"})
    with pytest.raises(OutputError, match=r"^--out: link\.json is also --seed\."):
        guard.reserve_path(Path("link.json"), "--out")


def test_extra_input_is_protected_only_from_the_output_that_lists_it():
    baseline_path = Path("baseline.json")
    guard = OutputPathGuard({})
    with pytest.raises(OutputError, match="is also --baseline"):
        guard.prepare_path(baseline_path, "--html", {baseline_path: "--baseline"})
    guard.prepare_path(baseline_path, "--json")


def test_device_can_be_shared_by_several_outputs():
    guard = OutputPathGuard({})
    guard.prepare_path(Path(os.devnull), "--json")
    guard.prepare_path(Path(os.devnull), "--html")


def test_no_file_is_written_if_one_path_is_a_directory():
    Path("directory").mkdir()
    files = [OutputFile(Path("first.md"), "text"), OutputFile(Path("directory"), "text")]
    with pytest.raises(OutputError, match="is a directory"):
        write_output_files(files, force=True)
    assert not Path("first.md").exists()


def test_existing_file_needs_force_only_if_its_content_differs():
    path = Path("page.md")
    path.write_text("original")
    assert write_output_files([OutputFile(path, "original")], force=False) == [path]
    with pytest.raises(OutputError, match="--force"):
        write_output_files([OutputFile(path, "changed")], force=False)
    assert path.read_text() == "original"
