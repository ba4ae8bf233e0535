"""Tells difftest's files in `--out` from the user's, which it never deletes or overwrites, and keeps other runs out."""

import contextlib
import errno
import fcntl
import hashlib
import itertools
import logging
import os
import shutil
import tempfile
import warnings
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import IO

from difftest.core.errors import UsageError
from difftest.engine.storage.files import read_json
from difftest.engine.storage.finding_format import FILE, FORMAT_VERSION, StoredFinding

_log = logging.getLogger(__name__)
DRAFT = "issue.md"
_SCRATCH_PREFIX = ".difftest-scratch-"
# This file marks a scratch folder as ours. Backup programs know it too, and pass over the folder.
_TAG = "CACHEDIR.TAG"
_TAG_TEXT = b"Signature: 8a477f597d28d172789f06886806bc55\n# difftest's scratch folder, which it deletes.\n"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a POSIX lock, which forked workers do not inherit and which dies with its process."""
    path = folder / ".difftest-lock"
    with _lock(path) as file:
        try:
            yield
        finally:
            try:
                if not os.fstat(file.fileno()).st_size:  # a file with content is the user's
                    path.unlink()
            except OSError:
                _log.debug("could not remove %s", path, exc_info=True)


def _lock(path: Path) -> IO[str]:
    while True:
        file = path.open("a")
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):  # as on some clusters
                warnings.warn(f"{path.parent} cannot be locked, so keep other runs out of it", stacklevel=1)
                return file
            file.close()
            raise UsageError(f"another run is writing to {path.parent}. Choose another --out.") from None
        # The lock's last holder may have removed the file between the two calls above.
        try:
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        except FileNotFoundError:
            _log.debug("%s was removed while it was being locked", path)
        file.close()


def new_scratch(folder: Path) -> Path:
    """Make a scratch folder, and delete any that a killed run left. The caller must hold the folder's lock."""
    for tag in folder.glob(f"{_SCRATCH_PREFIX}*/{_TAG}"):
        if tag.read_bytes() == _TAG_TEXT:
            remove_scratch(tag.parent)
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=folder))
    (scratch / _TAG).write_bytes(_TAG_TEXT)
    return scratch


def remove_scratch(scratch: Path) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    if scratch.exists():
        _log.info("could not delete all of %s", scratch)


def unused(path: Path) -> Path:
    """This path if there is nothing at it, or else the first free one with a number added."""
    numbered = (path.with_stem(f"{path.stem}-{count}") for count in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))


class FindingFolder:
    """A finding's folder as it is before `finding_files` writes into it, perhaps not for the first time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: dict[str, str] = {}  # the digest of each file, as difftest last wrote it
        try:
            if (folder / FILE).exists():
                self._written = self._read_digests()
        except (OSError, UsageError) as error:
            _log.info("every file in %s is taken to be the user's: %s", folder, error)

    def make_room(self, files: Mapping[str, bytes]) -> tuple[dict[str, bytes], dict[str, str]]:
        """The files to write, and the digests to store. An edited draft stays, and other edited files are renamed."""
        writable = dict(files)
        digests = {name: _digest(content) for name, content in files.items()}
        for name in files:
            path = self._folder / name
            if not os.path.lexists(path) or self._is_ours(name):
                continue
            if name == DRAFT or _digest_of(path) == digests[name]:
                del writable[name]
                digests[name] = self._written.get(name, "")
            else:
                path.rename(unused(path.with_stem(f"{path.stem}-kept")))
        return writable, digests

    def remove_old_values(self, needed: Collection[str]) -> None:
        """Delete the files of values that only an earlier form of the finding needed."""
        for name in self._written.keys() - needed:
            if name.endswith((".pt", ".npy")) and Path(name).name == name and self._is_ours(name):
                (self._folder / name).unlink(missing_ok=True)

    def _is_ours(self, name: str) -> bool:
        return self._written.get(name, "") == _digest_of(self._folder / name)

    def _read_digests(self) -> dict[str, str]:
        file, draft = self._folder / FILE, self._folder / DRAFT
        stored = read_json(file, StoredFinding, FORMAT_VERSION, "a finding")
        if stored.digests is not None:
            return stored.digests
        # The first release kept no digests, but it named its files and wrote `finding.json` after the draft.
        names = stored.file_names()
        if draft.exists() and draft.stat().st_mtime <= file.stat().st_mtime:
            names.append(DRAFT)
        return {name: _digest_of(self._folder / name) or "" for name in names}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _digest_of(path: Path) -> str | None:
    return _digest(path.read_bytes()) if path.is_file() else None
