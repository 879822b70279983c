"""The results folder: a manifest, shards while the work goes on, and then a table and a report.

Workers agree through the folder alone. Each shard has a lock that dies with its worker, and appears whole
or not at all, so any number of workers can take up the job at any time.
"""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from ..manifests import MANIFEST, Manifest, differing, read_manifest, write_manifest
from ..writing import PARTIAL, write_text, write_whole
from .identity import settings
from .job import Job

FORMAT = 2
TABLE, REPORT, SHARDS = "results.parquet", "report.html", ".shards"
_GROUP_BYTES = 16 << 20


class ResultsFolder:
    """Refuses a folder in which writing would destroy anything but an earlier run of the same job."""

    def __init__(self, job: Job, sources: Mapping[str, Any]) -> None:
        self.path, self._job, self._sources = job.out, job, sources
        self._stored()

    def _stored(self) -> Manifest | None:
        def differences(manifest: Manifest) -> list[str]:
            stored = self._upgraded(manifest)
            return differing(stored["sources"], self._sources) + differing(
                stored["settings"], settings(self._job)
            )

        return read_manifest(self.path, (TABLE, REPORT), FORMAT, differences)

    def _upgraded(self, manifest: Manifest) -> Manifest:
        """Format 1 kept its two settings among its sources, and did not hash the built model."""
        if manifest["format"] != 1:
            return manifest
        sources = {**manifest["sources"], "state": self._sources["state"]}
        job = Job(model="", data=Path(), out=Path(), output=sources.pop("output"), k=sources.pop("k"))
        return {"sources": sources, "settings": settings(job)}

    def _lock(self, name: object) -> filelock.BaseFileLock:
        return filelock.FileLock(self.path / SHARDS / f"{name}.lock")

    def claim(self, rows: int, shard_rows: int, libraries: list[str]) -> None:
        """The first worker writes the manifest, and all then keep to its shards."""
        (self.path / SHARDS).mkdir(parents=True, exist_ok=True)
        with self._lock("folder"):
            manifest = self._stored()
            if manifest is None or manifest["format"] < FORMAT:
                for stray in (self.path / SHARDS).glob("*.parquet"):
                    stray.unlink()
                manifest = {
                    "format": FORMAT,
                    "sources": self._sources,
                    "settings": settings(self._job),
                    "rows": rows,
                    "shard_rows": shard_rows,
                }
                write_manifest(self.path, manifest, ("torch", *libraries))
        step = manifest["shard_rows"]
        self.shards = [range(start, min(start + step, rows)) for start in range(0, rows, step)]

    def _shard(self, rows: range) -> Path:
        return self.path / SHARDS / f"{rows.start}.parquet"

    @property
    def merged(self) -> bool:
        """A table of format 1 stays in place until the new one, which has all its columns, is whole."""
        try:
            return "status" in pq.read_schema(self.path / TABLE).names
        except (FileNotFoundError, pa.ArrowInvalid):
            return False

    def fill(self, rows: range, compute: Callable[[range], pa.Table], *, wait: bool) -> None:
        """Compute a shard, unless it is done or, without `wait`, another worker is on it."""
        if self._shard(rows).exists():
            return
        with suppress(filelock.Timeout), self._lock(rows.start).acquire(blocking=wait):
            if not self._shard(rows).exists() and not self.merged:
                table = compute(rows)
                write_whole(self._shard(rows), lambda path: pq.write_table(table, path))

    def _row_groups(self) -> Iterator[pa.Table]:
        held = []
        for rows in self.shards:
            held.append(pq.read_table(self._shard(rows)))
            if sum(table.nbytes for table in held) > _GROUP_BYTES or rows is self.shards[-1]:
                yield pa.concat_tables(held)
                held = []

    def merge(self) -> None:
        def write(path: Path) -> None:
            with pq.ParquetWriter(path, pq.read_schema(self._shard(self.shards[0]))) as writer:
                for table in self._row_groups():
                    writer.write_table(table)

        with self._lock("folder"):
            if not self.merged:
                write_whole(self.path / TABLE, write)

    def indicators(self) -> pa.Table:
        """The table without its perturbed inputs."""
        names = [
            name
            for name in pq.read_schema(self.path / TABLE).names
            if not name.endswith(("_input", "_inputs"))
        ]
        return pq.read_table(self.path / TABLE, columns=names)

    def finish(self, report: str) -> None:
        with self._lock("folder"):
            write_text(self.path / REPORT, report)
            for name in (TABLE, REPORT, MANIFEST):
                for abandoned in self.path.glob(f"{PARTIAL}*-{name}"):
                    abandoned.unlink()
        shutil.rmtree(self.path / SHARDS, ignore_errors=True)
