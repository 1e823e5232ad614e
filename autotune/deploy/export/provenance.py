"""Where an export's figures come from. It holds no date and no path, so that it repeats exactly."""

from dataclasses import dataclass

from autotune.deploy.export.table import Table


@dataclass(frozen=True, order=True)
class Origin:
    file: str
    device: str
    toolchain: str
    source_hash: str
    stale: bool


def sources_of(table: Table) -> list[Origin]:
    used = (each for row in table.rows for each in row.choice.evidence)
    return sorted({Origin(e.file, e.device, e.toolchain, e.source_hash, e.stale) for e in used})
