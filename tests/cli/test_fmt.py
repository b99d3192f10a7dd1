import errno
import os
from pathlib import Path

import pytest

from support.command import EXAMPLE, esque, succeeds, write

MESSY, NEAT = "# é\nfn f( x:f32 )->f32=x+1.0\n", "# é\nfn f(x: f32) -> f32 = x + 1.0\n"


def test_check_only_reports():
    assert esque("fmt", "--check", ".")[:2] == (1, "would reformat model.esq\n")
    assert Path("model.esq").read_text() == EXAMPLE
    succeeds(esque("fmt", "."))
    assert esque("fmt", "model.esq", "--check") == (0, "", "")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_keeps_line_endings_and_encoding(ending, encoding):
    path = write("f.esq", MESSY.replace("\n", ending).encode(encoding))
    succeeds(esque("fmt", path))
    assert path.read_bytes() == NEAT.replace("\n", ending).encode(encoding)


def test_keeps_permissions_and_links():
    path = write("f.esq", MESSY)
    path.chmod(0o640)
    Path("link.esq").symlink_to(path)
    succeeds(esque("fmt", "link.esq"))
    assert Path("link.esq").is_symlink() and path.read_text() == NEAT
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_syntax_error_spares_its_file_and_stops_no_other():
    broken, other = write("a.esq", "fn f( ->"), write("b.esq", MESSY)
    status, _, err = esque("fmt", broken, other)
    assert status == 1 and "a.esq:1:" in err
    assert (broken.read_text(), other.read_text()) == ("fn f( ->", NEAT)


@pytest.mark.parametrize(
    ("accident", "status"),
    [(OSError(errno.ENOSPC, "No space left on device"), 1), (KeyboardInterrupt(), 130)],
)
def test_a_failed_write_loses_nothing(monkeypatch, accident, status):
    def fail(_):
        raise accident

    monkeypatch.setattr(os, "fsync", fail)
    assert esque("fmt", "model.esq").status == status
    assert os.listdir() == ["model.esq"] and Path("model.esq").read_text() == EXAMPLE
