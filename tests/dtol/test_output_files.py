"""Only what we wrote is replaced."""

from pathlib import Path

import pytest
from matplotlib.figure import Figure

from dtol.comparison.plots import render
from dtol.output.files import FIGURES, FileKind

NOTES = FileKind(rb"ours\n")


@pytest.mark.parametrize("content", [b"", b"ours\nold", b"ours\r\nchecked out on Windows"])
def test_our_own_file_and_an_empty_one_are_replaced(tmp_path, content):
    (path := tmp_path / "notes").write_bytes(content)
    NOTES.write(path, "ours\nnew")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["ours\nnew"]


@pytest.mark.parametrize("name", ["file", "folder", "link", "dangling"])
def test_anything_else_is_neither_replaced_nor_removed(tmp_path, name):
    NOTES.write(tmp_path / "folder" / "notes", "ours\n")
    (tmp_path / "file").write_text("not ours\n")
    (tmp_path / "link").symlink_to("folder/notes")
    (tmp_path / "dangling").symlink_to("absent")
    NOTES.remove(tmp_path / name)
    with pytest.raises(FileExistsError, match=name):
        NOTES.write(tmp_path / name, "ours\n")


@pytest.mark.parametrize("suffix", FIGURES)
def test_a_users_figure_is_told_from_ours(tmp_path, suffix):
    figure, path = Figure(figsize=(1, 1)), tmp_path / f"curves.{suffix}"
    figure.text(0, 0, "regret")
    path.write_bytes(render(figure, suffix))
    assert FIGURES[suffix].holds(path)
    figure.savefig(path)
    assert not FIGURES[suffix].holds(path)


def test_a_file_that_another_run_moves_away_is_not_taken_for_the_users(tmp_path, monkeypatch):
    kind, path, real_open = FileKind(b"ours"), tmp_path / "a.json", Path.open
    kind.write(path, "ours")

    def moved_first(self, *arguments):
        path.unlink()
        return real_open(self, *arguments)

    monkeypatch.setattr(Path, "open", moved_first)
    kind.check(path)
    assert not path.exists()
