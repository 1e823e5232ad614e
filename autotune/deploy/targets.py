"""The device that a configuration is chosen for, known from as little as its name."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from autotune.compile.architectures import architecture_of, base_of
from autotune.errors import AutotuneError
from autotune.problem.case import Limits
from autotune.results.naming import compute_units, printable, usual_name, vendor_of

CPU = "CPU"

# The first that fits wins: "RTX 4000 Ada" and "RTX 4090" come before Turing's "RTX 4000".
_MODELS = {
    "sm_90": r"G?H[12]00|H800|H20",
    "sm_100": r"G?B[12]00",
    "sm_103": r"G?B300",
    "sm_110": r"THOR|JETSON T[45]000",
    "sm_121": r"GB10|DGX SPARK",
    "sm_120": r"RTX 50[5-9]0|RTX PRO \d000",
    "sm_89": r"L40?S?|L20|RTX 40[5-9]0|RTX \d{4}(?: SFF)? ADA",
    "sm_80": r"A100|A800|A30",
    "sm_86": r"A10G?|A16|A2|A40|A[2-6][05]00|RTX 30[5-9]0",
    "sm_87": r"ORIN",
    "sm_75": r"T4|RTX 20[6-8]0|GTX 16[56]0|TITAN RTX|QUADRO RTX [4568]000",
    "sm_70": r"G?V100S?|TITAN V",
    "sm_60": r"G?P100",
    "gfx950": r"MI35[05]X?",
    "gfx942": r"MI3(?:00|08|25)[AX]?",
    "gfx90a": r"MI2[015]0X?",
    "gfx908": r"MI100",
    "gfx906": r"MI[56]0|RADEON VII",
    "gfx1030": r"W6800|RX 6[89][05]0",
    "gfx1032": r"W6600|RX 66[05]0",
    "gfx1100": r"W7[89]00|RX 7900",
    "gfx1101": r"W7700|RX 7[78]00",
    "gfx1200": r"RX 9060",
    "gfx1201": r"R9700|RX 9070",
}
_ARCHITECTURE = re.compile(r"sm_\d+[af]?|gfx[0-9a-f]+(?:[:+][\w:+-]*)?")
_BRAND = frozenset({"NVIDIA", "AMD", "GEFORCE", "TESLA", "RADEON", "INSTINCT", "PRO", "RTX", "GPU"})
_PACKAGING = re.compile(r"PCIE|SXM\d?|OAM|NVL|HBM\dE?|\d+GB?")


@dataclass(frozen=True)
class TargetDevice:
    """A device, an architecture or a vendor to choose a configuration for.

    ``name`` is empty for any device of an architecture or a vendor, and those where unknown.
    ``limits`` has one entry for each thing that the device might be.
    """

    name: str
    architecture: str
    vendor: str
    limits: tuple[Limits, ...]

    @property
    def emulated(self) -> bool:
        return self.vendor == CPU

    @property
    def label(self) -> str:
        return printable(self.name or self.architecture or f"any {self.vendor or 'other'} GPU")


def identify(
    name: str, architecture: str | None = None, limits: Limits | None = None, vendor: str = ""
) -> TargetDevice:
    """A target from a model, an architecture or a vendor, filling in what is not given."""
    architecture = architecture or (limits.architecture if limits else "")
    if vendor == CPU or re.match(r"cpu(?![a-z])", name, re.IGNORECASE):
        warp_size = 64 if re.search(r"(?:^cpu:?|warp )64\b", name) else 32
        return TargetDevice(
            name, architecture, CPU, (limits or _emulator(warp_size, architecture),)
        )
    if _ARCHITECTURE.fullmatch(spelt := name.strip().lower()):
        name, architecture = "", architecture or spelt
    architecture = base_of(architecture.partition("+")[0]) or _architecture_of_model(name)
    vendor = _vendor_of_architecture(architecture) or vendor_of(name) or vendor
    if name.strip().upper() == vendor.upper():
        name = ""
    known = (replace(limits, architecture=architecture),) if limits else ()
    return TargetDevice(name, architecture, vendor, known or _limits(architecture, vendor))


def check_architecture(architecture: str) -> None:
    if not _ARCHITECTURE.fullmatch(architecture):
        raise AutotuneError(
            f"{architecture!r} is not an architecture.", "Examples: sm_90, gfx90a, gfx942."
        )


def model_of(name: str) -> frozenset[str]:
    """The words of a name that tell devices apart."""
    return frozenset(_spaced(name).split()) - _BRAND or frozenset({name})


def meant_by(target: TargetDevice, known: Collection[TargetDevice]) -> set[TargetDevice]:
    """The known devices that a name stands for.

    It may leave out memory and packaging, as A100 does of A100-SXM4-80GB, unless it opens with its
    vendor. Without compute units it means the whole GPU, and not a partition.
    """
    if target.emulated:
        return {each for each in known if each.limits[0].warp_size == target.limits[0].warp_size}
    given = model_of(target.name)
    kin = [
        d for d in known if target.name and len({target.architecture, d.architecture} - {""}) < 2
    ]
    if same := {device for device in kin if model_of(device.name) == given}:
        return same
    in_full = target.name.upper().startswith(("NVIDIA", "AMD", "TESLA"))

    def fits(whole: frozenset[str]) -> bool:
        short = given <= whole and all(map(_PACKAGING.fullmatch, whole - given))
        return given == whole or (short and not in_full)

    units = {d: compute_units(d.name) for d in kin if fits(model_of(usual_name(d.name)))}
    return {device for device in units if units[device] == max(units.values())}


def _spaced(name: str) -> str:
    upper = re.sub(r"\b([GR]TX|RX)(?=\d)|(?<=\d)(?=TI\b|XTX?\b)", r"\g<0> ", name.upper())
    return " ".join(re.findall(r"[^\W_]+", upper))


def _architecture_of_model(name: str) -> str:
    words = _spaced(name)
    return next((a for a, models in _MODELS.items() if re.search(rf"\b(?:{models})\b", words)), "")


def _vendor_of_architecture(architecture: str) -> str:
    return {"sm_": "NVIDIA", "gfx": "AMD"}.get(architecture[:3], "")


def _emulator(warp_size: int, architecture: str) -> Limits:
    from autotune.devices.cpu import describe_cpu

    limits = describe_cpu(warp_size).limits
    return replace(limits, architecture=architecture or limits.architecture)


def _limits(architecture: str, vendor: str) -> tuple[Limits, ...]:
    least = Limits(architecture=architecture)
    if chip := architecture_of(architecture):
        return (replace(least, warp_size=chip.warp_size, max_shared_bytes=chip.block_shared_bytes),)
    if vendor == "NVIDIA":
        return (least,)
    wide = replace(least, warp_size=64)
    return (wide,) if architecture.startswith("gfx9") else (least, wide)
