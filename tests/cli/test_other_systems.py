"""What goes wrong on Windows, or on a Python that lacks a part. Most of it is tested everywhere."""

import contextlib
import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from krkgpu.storage.own_files import write_own
from tests.support import ROOT, SMALL, copy_folder, posix_only, start_command

SAMPLE = ROOT / "tests" / "stored" / "format-3-classes" / "visits"


def test_predict_writes_utf_8_to_a_pipe_and_is_quiet_when_that_closes():
    Path("rows.csv").write_text("id,dose,age\n" + "猫,1,40\n" * 20_000, "utf-8")
    narrow = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONIOENCODING": ""}
    with start_command("predict", SAMPLE, "rows.csv", "--keep", "id", **narrow) as process:
        assert process.stdout.readline().startswith("猫,")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)


@contextlib.contextmanager
def held_open(path, monkeypatch):
    """Keep a file open as a spreadsheet does. Elsewhere, imitate what Windows then refuses."""
    rename = Path.rename

    def refusing(source, target):
        if source.resolve() == path.resolve():
            raise PermissionError(errno.EACCES, "Permission denied", str(source))
        return rename(source, target)

    with path.open("rb"), monkeypatch.context() as patch:
        if os.name != "nt":
            patch.setattr(Path, "rename", refusing)
        yield


@pytest.mark.parametrize(
    ("held", "command"),
    [
        ("roc.csv", ["run", *SMALL, "--backend", "sklearn", "--out", "model", "--force"]),
        ("out.csv", ["predict", "model", "rows.csv", "--out", "model/out.csv"]),
        ("test_scaled.libsvm", ["export", "model", "--force"]),
    ],
)
def test_a_file_that_is_open_elsewhere_is_named_and_nothing_is_lost(
    cli, monkeypatch, held, command
):
    folder = copy_folder(SAMPLE, "model")
    Path("rows.csv").write_text("dose,age\n1,40\n")
    write_own(folder, {held: b"earlier"})
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with held_open(folder / held, monkeypatch):
        assert f"{held}: another program may have it open" in cli(*command).refusal()
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@posix_only
def test_without_ensurepip_or_pip_make_says_what_to_install_and_a_second_try_works():
    pytest.importorskip("ensurepip", reason="this Python has no ensurepip for the second try")
    Path("hidden").mkdir()
    for module in ("ensurepip", "pip"):
        Path("hidden", f"{module}.py").write_text("raise SystemExit(1)")
    command = [sys.executable, ROOT / "bench" / "make_venv.py", "env"]
    hiding = {**os.environ, "PYTHONPATH": "hidden"}
    first = subprocess.run(command, env=hiding, capture_output=True, text=True)
    assert first.returncode == 1 and "apt install python3-venv" in first.stderr
    assert "Traceback" not in first.stderr
    subprocess.run(command, env={**os.environ, "PIP_COMPILE": "false"}, check=True)
    assert Path("env/bin/pip3").exists()
