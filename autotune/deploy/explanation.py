"""Sentences that explain where a choice comes from."""

from collections.abc import Sequence

from autotune.deploy.choice import Match, Support
from autotune.deploy.index import Query, ResultIndex
from autotune.deploy.summary import EXACT, SweepSummary
from autotune.deploy.targets import TargetDevice
from autotune.problem.config import describe
from autotune.results.index import Size
from autotune.results.naming import printable

ONLY_DEFAULT = (
    "The winner was checked only against the default configuration's output: with no reference, "
    "a mistake that they share goes unseen."
)


def explain(
    targets: Sequence[TargetDevice], match: Match, query: Query, support: Sequence[Support]
) -> str:
    target, names = targets[0], ", ".join(target.label for target in targets)
    if len(targets) > 1:
        opening = f"The most portable configuration for {names}"
        opening += "" if match == "device" else ", some of which are judged by other devices"
    elif match == "device":
        opening = f"Tuned on {printable(support[0].device)}"
    else:
        kin = {"architecture": target.architecture, "vendor": target.vendor}.get(match, "all")
        kind = "most portable" if len(support) > 1 else "best"
        opening = f"The {kind} configuration on {printable(kin)} devices with results"
        opening += f", not measured on {names} itself" if target.name else ""
    figures = "; ".join(_figure(each, query.size, len(support) > 1) for each in support)
    if len(support) == 1 and match != "device":
        figures += f", on {printable(support[0].device)}"
    warning = " Stale: the kernel or its launch has been edited since." * any(
        each.stale for each in support
    )
    return f"{opening}: {figures}.{warning}"


def why_nothing(
    emulated: bool, query: Query, index: ResultIndex, fitting: Sequence[SweepSummary]
) -> str:
    """Why no measured configuration serves."""
    kin = [e for e in index.sweeps if e.device.emulated == emulated]
    case = (query.precision, query.layout)
    alike = [e for e in kin if e.foreign or (e.precision, e.layout) == case]
    if fitting:
        reason = "no measured configuration is legal here"
    elif alike:
        depths = ", ".join(map(str, sorted({e.size[EXACT] for e in alike})))
        reason = f"there are results for {EXACT}={depths}, and none for {query.size[EXACT]}"
    elif kin:
        layout = f" with the {query.layout} layout" if query.layout else ""
        reason = f"there are no results for {query.precision}{layout}"
    else:
        reason = f"there are no results from {'the CPU emulator' if emulated else 'a GPU'}"
    return printable(reason)


def _figure(support: Support, size: Size, named: bool) -> str:
    where = f" on {printable(support.device)}" if named else ""
    if not support.efficiency:
        return f"{'not tried' if support.efficiency is None else 'cannot run'}{where}"
    count = f"{support.configurations_measured:,} configurations"
    if support.configurations_measured < (support.space_size or 0):
        count += f" (of {support.space_size:,})"
    other = {name: value for name, value in support.size.items() if value != size[name]}
    at = f" at {printable(describe(other))}" if other else ""
    return f"{support.efficiency:.0%} of the best of {count}{where}{at}"
