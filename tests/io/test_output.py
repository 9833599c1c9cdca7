import errno
import os

import pytest

from shapaudit import InputError
from shapaudit.io.output import atomic


def test_the_file_appears_only_when_it_is_complete(tmp_path):
    target = tmp_path / "pack.html"
    with atomic(target) as scratch:
        scratch.write_text("new")
        assert not target.exists()
    assert target.read_text() == "new"
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), InputError, "pack.html'.*No space"),
        (KeyboardInterrupt(), KeyboardInterrupt, None),
    ],
)
def test_a_full_disk_or_ctrl_c_leaves_the_old_file(tmp_path, failure, raised, message):
    target = tmp_path / "pack.html"
    target.write_text("old")
    with pytest.raises(raised, match=message), atomic(target) as scratch:
        scratch.write_text("half")
        raise failure
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="nowhere"), atomic(tmp_path / "nowhere" / "pack.html"):
        pass


def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path):
    (real := tmp_path / "store" / "2024.html").parent.mkdir()
    real.write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "latest.html").symlink_to(real)
    with atomic(link) as scratch:
        scratch.write_text("new")
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pack.html")
    with pytest.raises(InputError, match="not an ordinary file"), atomic(pipe):
        pass
    assert pipe.is_fifo()
