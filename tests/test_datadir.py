import os

import pytest

from sayso_sidecar import datadir
from sayso_sidecar.errors import UserError


def test_a_new_directory_keeps_itself_out_of_git(tmp_path):
    assert (datadir.prepare(tmp_path / "a" / "b") / ".gitignore").read_text() == "*\n"


def test_a_folder_with_the_users_own_files_is_not_hidden_from_git(tmp_path):
    (tmp_path / "agent.py").touch()
    assert not (datadir.prepare(tmp_path) / ".gitignore").exists()


def test_a_file_in_the_way_names_the_fix(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(UserError, match="--data-dir"):
        datadir.prepare(tmp_path / "taken")


def test_it_is_found_from_below_but_only_by_its_owner(tmp_path, monkeypatch):
    home = datadir.prepare(tmp_path / ".sayso")
    (tmp_path / "src" / "deep").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "src" / "deep")
    assert datadir.find() == home
    monkeypatch.setattr(os, "geteuid", lambda: home.stat().st_uid + 1)
    assert datadir.find() is None


def test_the_address_is_announced_while_the_sidecar_runs(tmp_path):
    with datadir.announce(tmp_path, "127.0.0.1:5000"):
        assert datadir.announced(tmp_path) == "127.0.0.1:5000"
    assert not any(tmp_path.iterdir())


def test_a_socket_is_announced_by_its_full_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with datadir.announce(tmp_path, "unix:gate.sock"):
        assert datadir.announced(tmp_path) == f"unix:{tmp_path}/gate.sock"


def test_a_stopping_sidecar_leaves_its_successors_address(tmp_path):
    old = datadir.announce(tmp_path, "127.0.0.1:5000")
    old.__enter__()
    with datadir.announce(tmp_path, "127.0.0.1:5001"):
        old.__exit__(None, None, None)
        assert datadir.announced(tmp_path) == "127.0.0.1:5001"
