"""Text that has cron, systemd or Slurm run a plan every night. Nothing is installed."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.nightly.record import Cell
from autotune.results.naming import printable

# A scheduler starts with almost no environment, so what finds the tools and results goes along.
_CARRIED = (
    *("AUTOTUNE_DEVICE", "AUTOTUNE_CACHE", "AUTOTUNE_BINARY_CACHE", "XDG_DATA_HOME"),
    *("CXX", "CUDA_PATH", "CUDA_HOME", "ROCM_PATH", "LD_LIBRARY_PATH"),
)
# Slurm sets these itself.
_CHOOSE_A_CARD = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_CRON_BYTES = 998


@dataclass(frozen=True, kw_only=True)
class ScheduledJob:
    name: str
    command: Sequence[str]
    variables: Mapping[str, str]
    hour: int
    minute: int
    gpus: int
    cores: int | None

    @property
    def clock(self) -> str:
        return f"{self.hour:02}:{self.minute:02}"


def job_for(
    plan: Path, cells: Sequence[Cell], at: str, options: Sequence[str] = ()
) -> ScheduledJob:
    clock = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", at)
    if not clock:
        raise AutotuneError(f"--at cannot read {at!r}.", "Give a time of day, such as 02:30.")
    command = [sys.executable, "-P", "-m", "autotune", "nightly", str(plan.absolute()), *options]
    variables = _variables()
    for text in (*command, *variables.values()):
        if printable(text) != text:
            raise AutotuneError(
                f"No scheduler can be given {text!r}.",
                "Remove its line breaks and other control characters.",
            )
    cards = (cell.device for cell in cells if cell.device and not cell.device.startswith("cpu"))
    return ScheduledJob(
        name="autotune-" + (re.sub(r"[^A-Za-z0-9]+", "-", plan.stem).strip("-")[:60] or "nightly"),
        command=command,
        variables=variables,
        hour=int(clock[1]),
        minute=int(clock[2]),
        gpus=max((int(card.partition(":")[2] or 0) + 1 for card in cards), default=0),
        cores=max((cell.jobs for cell in cells if cell.jobs), default=None),
    )


def cron(job: ScheduledJob) -> dict[str, str]:
    """A crontab line for the job. Like each scheduler, it returns its files' texts by name."""
    # To cron, % ends the command and a backslash escapes, even within quotes. Some versions also
    # halve two backslashes, so each is parted from what follows by an empty pair of quotes.
    command = _shell(job.variables, job.command).replace("\\", "\\''").replace("%", "'\\%'")
    if len(command.encode()) > _CRON_BYTES:
        raise AutotuneError(
            f"The command is longer than the {_CRON_BYTES} bytes that cron reads.",
            "Shorten LD_LIBRARY_PATH and PYTHONPATH, or use --schedule systemd.",
        )
    return {"crontab": f"{job.minute} {job.hour} * * * {command}\n"}


def systemd(job: ScheduledJob) -> dict[str, str]:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'[\\"]', r"\\\g<0>", text).replace("%", "%%") + '"'

    # The program's own path may hold only some characters, so a shell starts it.
    words = ["/bin/sh", "-c", 'exec "$@"', "sh", *job.command]
    service = [
        "[Unit]",
        f"Description=Nightly kernel timings ({job.name})",
        "",
        "[Service]",
        "Type=oneshot",
        *(f"Environment={quoted(f'{name}={value}')}" for name, value in job.variables.items()),
        "ExecStart=" + " ".join(quoted(word.replace("$", "$$")) for word in words),
    ]
    timer = [
        "[Unit]",
        f"Description=Start {job.name} every night",
        "",
        "[Timer]",
        f"OnCalendar=*-*-* {job.clock}:00",
        "",
        "[Install]",
        "WantedBy=timers.target",
    ]
    return {f"{job.name}.service": _text(service), f"{job.name}.timer": _text(timer)}


def slurm(job: ScheduledJob) -> dict[str, str]:
    variables = {k: v for k, v in job.variables.items() if k not in _CHOOSE_A_CARD}
    lines = [
        "#!/bin/sh",
        "# Add your site's --account, --partition and --mem, and set --time to suit the plan.",
        f"#SBATCH --job-name={job.name}",
        "#SBATCH --dependency=singleton",
        f"#SBATCH --begin={job.clock}",
        "#SBATCH --time=02:00:00",
        "#SBATCH --nodes=1",
        "#SBATCH --ntasks=1",
        f"#SBATCH --cpus-per-task={job.cores or 8}",
        *([f"#SBATCH --gres=gpu:{job.gpus}"] if job.gpus else []),
        "",
        "# The next night's job is queued first, so that a failure does not end the series.",
        'sbatch "$0"',
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        f"exec {shlex.join(job.command)}",
    ]
    return {f"{job.name}.sbatch": _text(lines)}


SCHEDULERS = {"cron": cron, "systemd": systemd, "slurm": slurm}


def _variables() -> dict[str, str]:
    tools = filter(None, map(shutil.which, ("git", "g++", os.environ.get("CXX") or "g++")))
    path = [*(str(Path(tool).absolute().parent) for tool in tools), "/usr/bin", "/bin"]
    modules = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    if (home := Path(__file__).parents[2]) != Path(sysconfig.get_path("purelib")):
        modules.append(str(home))
    variables = {
        "PATH": os.pathsep.join(dict.fromkeys(path)),
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(str(Path(m).absolute()) for m in modules)),
        **{name: os.environ.get(name, "") for name in (*_CARRIED, *_CHOOSE_A_CARD)},
    }
    for name in ("AUTOTUNE_CACHE", "AUTOTUNE_BINARY_CACHE"):
        variables[name] = variables[name] and str(Path(variables[name]).expanduser().absolute())
    return {name: value for name, value in variables.items() if value}


def _shell(variables: Mapping[str, str], command: Sequence[str]) -> str:
    settings = (f"{name}={shlex.quote(value)}" for name, value in variables.items())
    return " ".join([*settings, shlex.join(command)])


def _text(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n"
