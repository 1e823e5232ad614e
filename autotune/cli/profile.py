"""``autotune profile``: one configuration under Nsight Compute or rocprofv3."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from autotune.cli import case
from autotune.cli.output import JsonFlag, print_json, print_table, problem_prints_aside, say
from autotune.problem.config import describe

if TYPE_CHECKING:
    from autotune.diagnose.profile.run import Profile


def profile(
    problem: case.ProblemName,
    config: case.ConfigText = None,
    device: Annotated[
        str | None, Option(help="auto, cuda[:N] or hip[:N]. Default: AUTOTUNE_DEVICE, else auto.")
    ] = None,
    size: case.Size = None,
    precision: case.Precision = None,
    layout: case.Layout = None,
    file: case.InputFiles = None,
    grid: case.Grid = None,
    kernel_timeout: Annotated[
        float, Option(metavar="SECONDS", min=0.001, help="When a run counts as endless.")
    ] = 10,
    as_json: JsonFlag = False,
) -> None:
    """Read one configuration's hardware counters, with Nsight Compute or rocprofv3."""
    files = case.files_of(file, grid)

    from autotune.diagnose.profile import run
    from autotune.frontends.catalog import load_problem

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the profiler ends too
    try:
        with problem_prints_aside():
            found = run.profile(
                load_problem(problem),
                config=config,
                device=device,
                size=", ".join(size or []),
                precision=precision,
                layout=layout,
                files=files,
                kernel_timeout_s=kernel_timeout,
            )
    except run.Unfit as unfit:
        kind, message = unfit.failure.kind, unfit.failure.message
        say(f"{describe(unfit.config)} fails, and is not profiled.\n{kind}: {message}")
        if as_json:
            print_json({"config": unfit.config, "failure": {"kind": kind, "message": message}})
        raise typer.Exit(1) from None
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        print(*_summary(found), "", sep="\n")
        print_table(["launch", *(launch.name for launch in found.counters)], _rows(found))
    if as_json:
        print_json(_document(found))


def _summary(found: Profile) -> Iterable[str]:
    from autotune.report.number_format import duration
    from autotune.report.verdicts import reading, verdict

    yield f"device    {found.device.name}, under {found.profiler}, with its clocks left alone"
    yield f"config    {describe(found.config)}"
    yield f"time      {duration(found.time_ms)} (cold median, with no profiler)"
    if found.bound:
        yield f"bound by  {verdict(found.bound)}"
    if moved := found.memory_bytes:
        least = found.floors.bytes_moved
        excess = f", {moved / least:.2f}× the least that the problem must move" if least else ""
        yield f"traffic   {moved / 1e6:,.2f} MB to and from memory{excess}"
    if words := reading(found.bound, found.time_ms, found.memory_bytes, found.floors):
        yield f"reading   {words}"


def _rows(found: Profile) -> Iterable[list[str]]:
    from autotune.report.number_format import duration

    def row(title: str, form: str, values: Iterable[float | None]) -> list[str]:
        return [title, *("–" if value is None else form.format(value) for value in values)]

    counters, copy_rate = found.counters, found.floors.copy_gb_per_s
    rates = [launch.memory_gb_per_s for launch in counters]
    yield ["time", *(duration(launch.time_ms) if launch.time_ms else "–" for launch in counters)]
    yield row("memory throughput", "{:,.0f} GB/s", rates)
    if copy_rate:
        yield row("  of the copy rate", "{:.1%}", (rate and rate / copy_rate for rate in rates))
    for title, values in (
        ("  of the memory's peak", [launch.memory_share for launch in counters]),
        ("busiest cache or memory unit", [launch.memory_system_share for launch in counters]),
    ):
        if any(value is not None for value in values):
            yield row(title, "{:.1%}", values)
    yield row("compute throughput", "{:.1%}", (launch.compute_share for launch in counters))
    yield row("achieved occupancy", "{:.1%}", (launch.achieved_occupancy for launch in counters))
    possible = (kernel.occupancy for kernel in found.resources)
    yield row("possible occupancy", "{:.1%}", possible)
    yield row("registers", "{}", (kernel.registers for kernel in found.resources))


def _document(found: Profile) -> dict[str, object]:
    from msgspec import structs, to_builtins

    return {
        "profiler": found.profiler,
        "device": found.device.name,
        "precision": found.case.precision,
        "layout": found.case.layout,
        "size": found.case.size,
        "config": found.config,
        "time_ms": found.time_ms,
        "bound": found.bound and asdict(found.bound),
        **to_builtins(found.floors),
        "kernels": [
            {
                **structs.asdict(resources),
                **asdict(launch),
                "memory_gb_per_s": launch.memory_gb_per_s,
            }
            for resources, launch in zip(found.resources, found.counters, strict=True)
        ],
    }
