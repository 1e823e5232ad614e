"""Does a winner keep its speed on arrays that lie as a program's own do?

    python -m benchmarks.placement [--device D] [--only PROBLEM...]

The tuner's arrays lie between guard zones. Each built-in problem's best known configuration is
timed on those, and in turns on copies of them that are allocated at exactly their size.
"""

import argparse

import autotune
from autotune.devices.binding import bind
from autotune.frontends.catalog import built_in_files
from autotune.measure.workspace import DeviceWorkspace
from autotune.problem.plan import Plan
from autotune.problem.planner import Planner
from benchmarks.arena import (
    SAMPLES_A_TURN,
    Arena,
    Contender,
    in_turns,
    micro,
    print_head,
    print_row,
)


def plain_copies(arena: Arena, workspace: DeviceWorkspace) -> dict[str, int]:
    addresses = {}
    for name, array in workspace.memory.live.items():
        addresses[name] = arena.device.allocate(max(array.nbytes, 1))
        arena.device.copy(addresses[name], array.address, array.nbytes)
    return addresses


def contender_on(
    addresses: dict[str, int], plan: Plan, arena: Arena, workspace: DeviceWorkspace
) -> Contender:
    device = arena.device
    kernels = device.load(arena.compiler.compile(plan.unit))
    launches = bind(device, kernels, plan.steps, addresses)

    def work() -> None:
        for launch in launches:
            launch()

    def restore() -> None:
        for name, pristine in workspace.memory.pristine.items():
            device.copy(addresses[name], pristine.address, pristine.nbytes)

    work()
    return lambda: arena.timer.cold(work, SAMPLES_A_TURN, restore)


def compare(planner: Planner, arena: Arena) -> None:
    problem, case = planner.problem, planner.case
    request = {"precision": case.precision, "layout": case.layout}
    config = autotune.best(problem=problem, device=arena.device.info, **request).config
    workspace = arena.workspace(planner)
    guarded = arena.configuration(workspace, planner, config)
    addresses = plain_copies(arena, workspace)
    plain = contender_on(addresses, planner.plan(config), arena, workspace)
    times = in_turns({"guarded": guarded, "plain": plain})
    print_row(
        ", ".join(filter(None, (problem.name, case.layout))),
        *map(micro, times.values()),
        f"{times['plain'] / times['guarded']:.3f}×",
        f"{arena.floor_ms(problem.bytes_moved(case)) / times['plain']:.1%}",
    )
    for address in addresses.values():
        arena.device.free(address)
    workspace.free()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="+", metavar="PROBLEM", default=[*built_in_files()])
    options = parser.parse_args(arguments)

    arena = Arena(options.device)
    info = arena.device.info
    print(arena.describe())
    print_head("problem", "between guard zones", "plain", "ratio", "plain, of the floor")
    for problem in map(autotune.load_problem, options.only):
        for layout in problem.layouts or [None]:
            case = problem.case(layout=layout, limits=info.limits, small=info.emulated)
            compare(Planner(problem, case), arena)


if __name__ == "__main__":
    main()
