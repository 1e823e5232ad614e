"""Short names and vendors for devices, from what little a file says of them."""

import re
import unicodedata
from pathlib import Path

EMULATION = "CPU emulation"

# What HIP calls every card that its libdrm does not know, Instinct cards included.
_ANY_AMD_CARD = "AMD Radeon Graphics"
_AMD_MODEL = r"MI\d{2,3}[AX]?|W\d{4}|RX[ _-]?\d{3,4}(?:XTX?)?"
# The T4 is left out: in a file's name that is the format.
_NVIDIA_MODEL = r"G?[ABHPV][1-38]00|A\d000|A[1-4]0|L40?S?|K[248]0|[GR]TX[ _-]?\d{3,4}(?:[ _-]?Ti)?"
_VENDORS = {
    "AMD": rf"AMD|Radeon|Instinct|gfx\w+|{_AMD_MODEL}",
    "NVIDIA": rf"NVIDIA|GeForce|Tesla|Quadro|Titan|{_NVIDIA_MODEL}",
    "Intel": "Intel",
}
_PADDING = (
    r"NVIDIA|AMD|GeForce|Radeon|Instinct|Tesla|PRO|GPU|Generation|OAM|PCIE|SXM\d?|HBM\de?|\d+GB"
    r"|RTX(?= A\d)"
)
_UNITS = re.compile(r" \((\d+) CUs\)$")


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", re.IGNORECASE)


def stem_of(path: Path) -> str:
    return re.sub(r"(\.json)?(\.gz)?$", "", path.name, flags=re.IGNORECASE) or path.name


def device_of(stored_name: str, path: Path) -> str:
    """A device's name: the stored one, or if that has no model, one from the file's path."""
    name = printable(stored_name).strip()
    if name not in ("", _ANY_AMD_CARD) and not name.startswith("gfx"):
        return name
    models_in = _word(f"{_AMD_MODEL}|{_NVIDIA_MODEL}").findall
    if models := models_in(stem_of(path)):
        return str(models[-1])
    models = models_in(path.parent.name)
    return str(models[0]) if len(models) == 1 else stem_of(path)


def vendor_of(*names: str) -> str:
    """The vendor that the first telling name points to; empty where none does."""
    for name in names:
        for vendor, pattern in _VENDORS.items():
            if _word(pattern).search(name):
                return vendor
    return ""


def usual_name(name: str) -> str:
    """As the driver reports it: without the compute units that sweeps add to an AMD GPU's."""
    return _UNITS.sub("", name)


def compute_units(name: str) -> int:
    """0 if the name has none."""
    return int(count[1]) if (count := _UNITS.search(name)) else 0


def short_name(device: str) -> str:
    """'NVIDIA A100-PCIE-40GB' as people say it: 'A100'. Other makers' names stay whole."""
    if not _word("NVIDIA|AMD|GeForce|Tesla").match(device):
        return device
    return " ".join(re.sub(r"-+(?!\w)", " ", _word(_PADDING).sub("", device)).split()) or device


def printable(text: object) -> str:
    """Text from a file, without the characters that would steer a terminal or break XML."""
    return "".join(
        " " if unicodedata.category(mark) in ("Cc", "Cs", "Cn", "Zl", "Zp") else mark
        for mark in str(text)
    )
