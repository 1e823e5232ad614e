"""Write stored/ and printed/ with the release: python -m tests.release.record CHECKOUT."""

import json
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.release.scenarios import COMMANDS, PRINTED, STORED, SWEEPS, Folder


def store(folder: Folder) -> None:
    for name in SWEEPS:
        folder.tune(name)
    assert folder.python("killed.py").returncode == -signal.SIGKILL
    (folder.path / "script").mkdir()
    folder.python("script.py").check_returncode()
    for name in ("nightly", "export"):
        assert folder.autotune(COMMANDS[name])["exit_code"] == 0
    (folder.path / "export").rename(folder.path / "exported")
    ignored = shutil.ignore_patterns("*.lock", "index.html")
    for name in (*SWEEPS, "interrupted", "script", "nights", "exported"):
        shutil.copytree(folder.path / name, STORED / name, ignore=ignored)
    # The emulator's times are never winners, so these are lines of the release's own file.
    first, *winners, last = (folder.checkout / "cache" / "winners.json").read_text().splitlines()
    kept = ",\n".join([line.rstrip(",") for line in winners if '"halo_update"' in line][:2])
    (STORED / "winners.json").write_text(f"{first}\n{kept}\n{last}\n")


def printed(folder: Folder) -> dict[str, object]:
    shutil.copytree(STORED, folder.path, dirs_exist_ok=True)
    answers = {name: folder.autotune(command) for name, command in COMMANDS.items()}
    return answers | {f"tune-{name}": folder.tune(name) for name in SWEEPS}


def main(checkout: Path) -> None:
    for old in (STORED, PRINTED):
        shutil.rmtree(old, ignore_errors=True)
        old.mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        store(Folder(Path(temporary, "first"), checkout))
        for name, answer in printed(Folder(Path(temporary, "second"), checkout)).items():
            (PRINTED / f"{name}.json").write_text(json.dumps(answer) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
