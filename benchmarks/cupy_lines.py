"""fused_map's eight default assignments, as a user of CuPy would write them."""

import cupy

from autotune.measure.workspace import DeviceWorkspace
from autotune.problem.config import Config
from autotune.problem.planner import Planner
from benchmarks.arena import Arena, in_turns, micro

INPUTS = ("rho", "theta_v", "exner", "qv", "qc", "u", "v")
OUTPUTS = (
    *("rho_theta", "virtual_temperature", "temperature", "pressure"),
    *("momentum_u", "momentum_v", "kinetic_energy", "energy"),
)


def lines(rho, theta_v, exner, qv, qc, u, v):
    rho_theta = rho * theta_v
    virtual = theta_v * exner
    temperature = virtual / (1 + 0.6078 * qv - qc)
    pressure = 287.04 * rho * virtual
    momentum_u = rho * u
    momentum_v = rho * v
    kinetic = 0.5 * (u * u + v * v)
    energy = rho * (717.6 * temperature + kinetic + 2.5e6 * qv)
    return rho_theta, virtual, temperature, pressure, momentum_u, momentum_v, kinetic, energy


def against_cupy(planner: Planner, config: Config, arena: Arena, workspace: DeviceWorkspace) -> str:
    """CuPy's outputs come from its warm memory pool, and no host time is in any sample."""
    buffers = workspace.memory.buffers
    inputs = [cupy.asarray(buffers[name].initial) for name in INPUTS]
    columns = planner.case.size["columns"]
    contenders = {"ours": arena.configuration(workspace, planner, config)}
    for rival, function in (("lines", lines), ("fuse", cupy.fuse(lines))):
        for name, got in zip(OUTPUTS, function(*inputs), strict=True):
            expected = cupy.asarray(buffers[name].expected)
            if not cupy.allclose(got[:, :columns], expected[:, :columns], rtol=1e-12, atol=0):
                raise SystemExit(f"{name} differs between fused_map and CuPy's {rival}.")
        contenders[rival] = arena.work(lambda function=function: function(*inputs))
    times = in_turns(contenders)
    return f"fused_map {micro(times['ours'])} µs; " + ", ".join(
        f"{label} {micro(times[rival])} ({times[rival] / times['ours']:.3f}×)"
        for rival, label in (("lines", "the lines in CuPy"), ("fuse", "cupy.fuse"))
    )
