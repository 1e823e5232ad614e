"""Contenders on one case's arrays, checked and then timed in turns, in this process."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from statistics import median

from autotune.compile.compiler import compiler_for
from autotune.devices.device import Work
from autotune.devices.discovery import open_device
from autotune.measure.ceiling import copy_rates
from autotune.measure.support import SupportKernels, support_unit
from autotune.measure.timing import Timer
from autotune.measure.workspace import DeviceWorkspace, Job
from autotune.problem.arrays import make_workload
from autotune.problem.config import Config
from autotune.problem.planner import Planner

ROUNDS, SAMPLES_A_TURN = 7, 5

Contender = Callable[[], list[float]]


class Arena:
    def __init__(self, spec: str) -> None:
        self.device = open_device(spec)
        if self.device.info.kind == "cuda":
            # CuPy's work must be on the timed queue, and it forgets a use() after any `with`.
            self.device.stream.__enter__()
        self.compiler = compiler_for(self.device.info.target)
        self.support = SupportKernels(self.device, self.compiler.compile(support_unit()))
        self.timer = Timer(self.support)
        self.copy_gb_per_s = copy_rates(self.support, self.timer)

    def describe(self) -> str:
        info, tool, rates = self.device.info, self.compiler.info, self.copy_gb_per_s
        return (
            f"{info.name}, driver {info.driver or 'none'}, {tool.name} {tool.version}\n"
            f"copy rate: memcpy {rates['memcpy']:,.0f} GB/s, kernel {rates['kernel']:,.0f} GB/s\n"
        )

    def floor_ms(self, bytes_moved: int) -> float:
        return bytes_moved / max(self.copy_gb_per_s.values()) / 1e6

    def workspace(self, planner: Planner) -> DeviceWorkspace:
        return DeviceWorkspace(self.support, self.timer, make_workload(planner))

    def configuration(
        self, workspace: DeviceWorkspace, planner: Planner, config: Config, mode: str = "cold"
    ) -> Contender:
        plan = planner.plan(config)
        job = Job(self.compiler.compile(plan.unit), plan.steps, plan.scratch_bytes)
        if failure := workspace.verify(job).failure:
            raise SystemExit(f"{config} is wrong: {failure.message}")
        return lambda: workspace.time(job, mode, SAMPLES_A_TURN)

    def work(self, work: Work, mode: str = "cold") -> Contender:
        work()
        return lambda: getattr(self.timer, mode)(work, SAMPLES_A_TURN)


def in_turns(contenders: Mapping[str, Contender]) -> dict[str, float]:
    """Median times in ms."""
    samples = defaultdict(list)
    for _ in range(ROUNDS):
        for name, contender in contenders.items():
            samples[name] += contender()
    return {name: median(times_ms) for name, times_ms in samples.items()}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))


def micro(time_ms: float) -> str:
    return f"{time_ms * 1000:,.1f}"
