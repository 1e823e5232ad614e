"""Contenders on one case's arrays, checked and then timed in turns, in this process."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from statistics import median

from autotune.devices.compiler import compiler_for
from autotune.devices.device import Work
from autotune.devices.discovery import open_device
from autotune.problem.config import Config
from autotune.problem.plan import Planner
from autotune.problem.workload import make_buffers
from autotune.sweep.measure.bench import Bench, Job
from autotune.sweep.measure.ceiling import copy_rates
from autotune.sweep.measure.instruments import Instruments, instruments_unit
from autotune.sweep.measure.timing import Timer

ROUNDS, SAMPLES_A_TURN = 7, 5

Contender = Callable[[], list[float]]


class Arena:
    def __init__(self, spec: str) -> None:
        self.device = open_device(spec)
        if self.device.info.kind == "cuda":
            self.device.stream.use()  # so that CuPy's own work is timed on the same queue
        self.compiler = compiler_for(self.device.info.target)
        self.instruments = Instruments(self.device, self.compiler.compile(instruments_unit()))
        self.timer = Timer(self.instruments)
        self.copy_gb_per_s = copy_rates(self.instruments, self.timer)

    def describe(self) -> str:
        info, tool, rates = self.device.info, self.compiler.info, self.copy_gb_per_s
        return (
            f"{info.name}, driver {info.driver or 'none'}, {tool.name} {tool.version}\n"
            f"copy rate: memcpy {rates['memcpy']:,.0f} GB/s, kernel {rates['kernel']:,.0f} GB/s\n"
        )

    def floor_ms(self, bytes_moved: int) -> float:
        return bytes_moved / max(self.copy_gb_per_s.values()) / 1e6

    def bench(self, planner: Planner) -> Bench:
        scratch = planner.scratch_dtypes()
        return Bench(self.instruments, self.timer, make_buffers(planner), scratch)

    def configuration(
        self, bench: Bench, planner: Planner, config: Config, mode: str = "cold"
    ) -> Contender:
        plan = planner.plan(config)
        job = Job(self.compiler.compile(plan.unit), plan.steps, plan.scratch_bytes)
        if failure := bench.verify(job).failure:
            raise SystemExit(f"{config} is wrong: {failure.message}")
        return lambda: bench.time(job, mode, SAMPLES_A_TURN)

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
