"""The sweeps behind an export. No date or path is kept, so that exports are reproducible."""

from dataclasses import astuple, dataclass

from autotune.deploy.export.table import ExportTable


@dataclass(frozen=True)
class Origin:
    file: str
    device: str
    toolchain: str
    source_hash: str
    stale: bool
    checked_against: str | None


def sources_of(table: ExportTable) -> list[Origin]:
    used = (each for row in table.rows for each in row.choice.evidence)
    origins = {
        Origin(e.file, e.device, e.toolchain, e.source_hash, e.stale, e.checked_against)
        for e in used
    }
    return sorted(origins, key=lambda origin: [*map(str, astuple(origin))])
