"""Saving files under names that a model may have chosen."""

import pytest

from stepwell.client.saving import local_name, save
from stepwell.errors import StepwellError


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("Résumé 2026.pdf", "Résumé 2026.pdf"),
        ("../../up.txt", "_.._up.txt"),
        ("/etc/motd", "_etc_motd"),
        ("C:\\Users\\a.txt", "C__Users_a.txt"),
        ("a.txt:stream", "a.txt_stream"),
        ('what?<"*|>.csv', "what______.csv"),
        (".env", "env"),
        ("--force", "force"),
        ("..", "file"),
        ("", "file"),
        ("ends. . ", "ends"),
        ("nul", "_nul"),
        ("Com1 .tar.gz", "_Com1 .tar.gz"),
        ("console.txt", "console.txt"),
        ("a\nb\x00\x1b.txt", "a_b__.txt"),
        ("photo\u202egnp.exe", "photo_gnp.exe"),
        ("é" * 300 + ".png", "é" * 118 + ".png"),
    ],
)
def test_a_name_is_valid_everywhere_and_stays_in_its_folder(tmp_path, given, expected):
    assert local_name(given) == expected
    assert save(tmp_path, name=given, data=b"x") == tmp_path / expected
    assert [it.name for it in tmp_path.iterdir()] == [expected]


def test_nothing_is_replaced_and_the_same_content_is_saved_once(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"old")
    (tmp_path / "a (2).txt").mkdir()
    (tmp_path / "a (3).txt").symlink_to(tmp_path / "elsewhere")
    paths = [save(tmp_path, name="a.txt", data=data) for data in (b"new", b"new", b"")]
    assert [it.name for it in paths] == ["a (4).txt", "a (4).txt", "a (5).txt"]
    assert (tmp_path / "a.txt").read_bytes() == b"old"
    assert not (tmp_path / "elsewhere").exists()


def test_a_folder_that_cannot_be_made_is_a_clear_error(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(StepwellError, match=r"a\.txt can't be saved in"):
        save(tmp_path / "taken/inner", name="a.txt", data=b"x")
