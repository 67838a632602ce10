"""Which files krkgpu has written, so that it never replaces or removes another.

A folder of results lists its own files, each with a hash of its contents. Predictions and exports
can
lie anywhere, so their hashes are kept in the user's cache.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from krkgpu.storage import upgrades
from krkgpu.storage.records import DAMAGE, decoded, to_json
from krkgpu.support.errors import InputError
from krkgpu.support.files import remove_files, replacing

LIST_FILE = ".own-files.json"


def _hash_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _listed(folder: Path) -> dict[str, str | None]:
    """Return the hash of each own file, or None where it is its own whatever it holds."""
    with suppress(OSError, *DAMAGE):
        if (folder / LIST_FILE).exists():
            return dict(decoded((folder / LIST_FILE).read_bytes()))
        return dict.fromkeys(upgrades.files_of_an_unlisted_folder(folder))
    return {}


def is_own(path: Path) -> bool:
    listed = _listed(path.parent)
    return path.name in listed and path.is_file() and listed[path.name] in (None, _hash_of(path))


def claim(folder: Path, names: Iterable[str]) -> None:
    """List files that are about to be written, and that nobody edits."""
    _add(folder, dict.fromkeys(names))


def write_own(folder: Path, files: dict[str, bytes]) -> None:
    """Write files that a user may edit. One that has been edited is no longer ours."""
    _add(folder, {name: hashlib.sha256(content).hexdigest() for name, content in files.items()})
    for name, content in files.items():
        with replacing(folder / name) as stream:
            stream.write(content)


def _add(folder: Path, hashes: dict[str, str | None]) -> None:
    listed = _listed(folder)
    if not hashes.items() <= listed.items():
        _save(folder, listed | hashes)


def _save(folder: Path, listed: dict[str, str | None]) -> None:
    with replacing(folder / LIST_FILE) as stream:
        stream.write(to_json(listed))


def remove_own(folder: Path, names: Collection[str]) -> None:
    """Remove those of these files that are ours, or none if another program holds one."""
    listed = _listed(folder)
    if not listed.keys() & names:
        return
    _save(folder, listed)  # An unlisted folder is known only by its results, which go now.
    remove_files([folder / name for name in names if is_own(folder / name)])
    _save(folder, {name: listed[name] for name in listed if name not in names})


def _note_of(path: Path) -> Path:
    import platformdirs

    key = hashlib.sha256(bytes(path.resolve())).hexdigest()
    return platformdirs.user_cache_path("krkgpu") / "written" / key


def require_own_or_empty(path: Path) -> None:
    """Refuse to replace a file that holds anything but what krkgpu wrote there."""
    if not path.exists() or not path.stat().st_size or is_own(path):
        return
    with suppress(OSError):
        if _note_of(path).read_text("ascii") == _hash_of(path):
            return
    raise InputError(
        f"krkgpu did not write {path} as it is now, and so does not replace it; delete it, or use "
        "another --out"
    )


@contextmanager
def writing_anywhere(path: Path) -> Iterator[BinaryIO]:
    """Write a file outside a folder of results, and note it as ours."""
    with replacing(path) as stream:
        yield stream
    with suppress(OSError):  # Without the note, the file is merely not replaced later.
        note = _note_of(path)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(_hash_of(path), "ascii")
