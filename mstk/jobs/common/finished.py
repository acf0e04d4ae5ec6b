"""Remembers each finished case, so that a rerun does only those that are missing or changed."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from isal import isal_zlib

from mstk import __version__
from mstk.cases.folders import folder_names
from mstk.cases.table import Case
from mstk.images.formats import image_fingerprint
from mstk.writing import STATE_FOLDER, write_text

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 2**22


class FinishedCases:
    """The records of the output `folder`, for a job whose `settings` show all in their repr."""

    def __init__(self, folder: Path, cases: Sequence[Case], *settings: object) -> None:
        self._folder, self._settings = folder, digest(*settings)
        self.names: Mapping[str, str] = folder_names([case.id for case in cases])
        self._earlier = {name: self._stamp(name) for name in self.names}

    def reuse_or(
        self,
        work: Callable[[], Any],
        case: Case,
        inputs: Iterable[Path],
        outputs: Iterable[str] = (),
        details: object = (),
    ) -> Any:
        """What `work` returns, as JSON gives it back: now, or from an earlier run.

        That run must have had the same settings, `details` and content of the `inputs`, and its
        files among `outputs` must be unchanged. One that the user has changed is kept beside it.
        """
        path = self._record(case.id)
        key = digest(self._settings, case.id, details, image_fingerprint(inputs))
        if earlier := _read(path):
            found = self._checksums(earlier["files"])
            if (earlier["key"], earlier["files"]) == (key, found):
                return earlier["result"]
            for name in (name for name in found if found[name] != earlier["files"][name]):
                self._set_aside(self._folder / name, found[name])
            path.unlink()
        record = {"key": key, "result": work(), "files": self._checksums(outputs)}
        write_text(path, text := json.dumps(record, default=lambda number: number.item()))
        return json.loads(text)["result"]

    def result(self, case_id: str) -> Any:
        """What `reuse_or` gave for a case, read again, so that no job holds every case's rows."""
        return json.loads(self._record(case_id).read_bytes())["result"]

    def report(self, done: Iterable[str]) -> None:
        """Say how many of the cases that are `done` were skipped, here or on a worker."""
        earlier = self._earlier
        if count := sum(1 for name in done if earlier[name] and earlier[name] == self._stamp(name)):
            logger.info("%d case(s) had not changed, and were not done again.", count)

    def _stamp(self, case_id: str) -> int | None:
        path = self._record(case_id)
        return path.stat().st_mtime_ns if path.is_file() else None

    def _record(self, case_id: str) -> Path:
        return self._folder / STATE_FOLDER / "finished" / f"{self.names[case_id]}.json"

    def _checksums(self, names: Iterable[str]) -> dict[str, str]:
        paths = {name: self._folder / name for name in names}
        return {name: _checksum(path) for name, path in paths.items() if path.is_file()}

    def _set_aside(self, path: Path, checksum: str) -> None:
        kept = path.rename(path.with_name(f"changed-{checksum}-{path.name}"))
        logger.warning("%s was changed after mstk wrote it, and is kept as %s.", path, kept.name)


def digest(*parts: object) -> str:
    """Identifies some settings, under this version of mstk."""
    return hashlib.sha256(repr((__version__, parts)).encode(errors="replace")).hexdigest()


def _read(path: Path) -> dict[str, Any] | None:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def _checksum(path: Path) -> str:
    checksum = 0
    with path.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            checksum = isal_zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"
