"""Sentences that explain where a choice comes from."""

from collections.abc import Sequence

from autotune.deploy.choice import Match, Support
from autotune.deploy.index import Query, ResultIndex
from autotune.deploy.summary import SweepSummary
from autotune.deploy.targets import TargetDevice
from autotune.deploy.wrong_answers import WrongAnswer
from autotune.problem.config import Config, describe
from autotune.results.index import Size
from autotune.results.naming import printable
from autotune.results.records import UNVERIFIED

ONLY_DEFAULT = (
    "The winner was checked only against the default configuration's output: with no reference, "
    "a mistake that they share goes unseen."
)
_OTHER_FILES = "The results were measured with other input files than those in use."
# The notes that a choice's explanation repeats.
CHECK_CAVEATS = {"default": ONLY_DEFAULT, "nothing": UNVERIFIED}
CAVEATS = (_OTHER_FILES, *CHECK_CAVEATS.values())


def explain(
    targets: Sequence[TargetDevice],
    match: Match,
    query: Query,
    support: Sequence[Support],
    carried: bool,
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
    over = " It is carried over from there, and was not timed as it now is." * carried
    return f"{opening}: {figures}.{over}{warning}"


def why_nothing(
    emulated: bool, query: Query, index: ResultIndex, fitting: Sequence[SweepSummary]
) -> str:
    """Why no measured configuration serves."""
    structure = {name: query.size[name] for name in index.structural}
    if fitting and (index.problem or any(structure.items() <= e.size.items() for e in fitting)):
        reason = "no measured configuration is legal here"
    elif fitting:
        reason = f"there are no results for {describe(structure)}, and no problem to adapt others"
    elif any(e.device.emulated == emulated for e in index.sweeps):
        layout = f" with the {query.layout} layout" if query.layout else ""
        reason = f"there are no results for {query.precision}{layout}"
    else:
        reason = f"there are no results from {'the CPU emulator' if emulated else 'a GPU'}"
    return printable(reason)


def notes_on(
    index: ResultIndex,
    stale: Sequence[SweepSummary],
    used: Sequence[SweepSummary],
    config: Config,
    avoided: Sequence[WrongAnswer],
) -> list[str]:
    """What was passed over on the way to a choice, and what could not be checked."""
    notes = list(index.notes)
    elsewhere = [e for e in stale if e.files and index.other_files(e)]
    if files := sorted({e.file for e in {*stale} - {*elsewhere}}):
        notes.append(f"Stale, since the kernel or its launch has been edited: {', '.join(files)}.")
    for e in elsewhere:
        options = " ".join(f"--file {name}={file}" for name, file in e.files.items())
        notes.append(f"Stale: {e.file} is of another source. It was tuned with {options}.")
    if any(map(index.other_files, used)):
        notes.append(_OTHER_FILES)
    checks = {each.checked_against for each in used}
    notes += [caveat for check, caveat in CHECK_CAVEATS.items() if check in checks]
    for wrong in avoided[:1]:
        notes.append(f"{'Before an edit,' if wrong.config == config else 'Passed over:'} {wrong}")
    if not index.problem:
        notes.append("Without the problem, neither staleness nor every restriction can be checked.")
    elif unplanned := sorted({e.file for e in used if e.unplanned}):
        notes.append(
            f"Edits to macros, flags or launches cannot be seen in {', '.join(unplanned)}."
        )
    return notes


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
