"""``autotune merge``: the shards of a sweep as one file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from autotune.cli.output import ForceFlag, JsonFlag, print_json, say
from autotune.errors import AutotuneError

_ENDINGS = (".json", ".json.gz")


def merge(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Files of one sweep, or folders of them.")
    ],
    output: Annotated[
        Path,
        Option("-o", "--output", help="A .json or .json.gz file, or a folder to use as --cache."),
    ],
    as_json: JsonFlag = False,
    force: ForceFlag = False,
) -> None:
    """Join the shards of a sweep. Results that do not belong together are refused."""
    from autotune.results.merge import merge as join

    if output.exists() and not (output.is_dir() or output.name.lower().endswith(_ENDINGS)):
        raise AutotuneError(
            f"{output} is neither a folder nor a file of results.",
            "Give -o a .json or .json.gz file, or a folder.",
        )
    merged = join(files, output, force=force)
    for note in merged.notes:
        say(f"note: {note}")
    if merged.missing:
        shards = ", ".join(map(str, merged.missing_shards))
        absent = f" No file was given of shard {shards}." if shards else ""
        about = "about " if merged.estimated else ""
        say(f"note: {about}{merged.missing} configurations of the space are in no file.{absent}")
    if as_json:
        print_json(
            {
                "file": str(merged.file),
                "configurations": merged.configurations,
                "missing": merged.missing,
                "missing_shards": merged.missing_shards,
                "sources": [{"file": str(f), "scale": s} for f, s in merged.scales.items()],
            }
        )
    else:
        print(f"{merged.file}: {merged.configurations} configurations")
