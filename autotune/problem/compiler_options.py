"""The parameters that tune the compiler itself. Each compiler spells them in its own way."""

import re
from dataclasses import dataclass

from autotune.errors import AutotuneError
from autotune.problem.config import Config

_TARGET = re.compile(r"|sm_\d+[af]?|gfx[0-9a-f]+(:\w+[+-])*")


@dataclass(frozen=True)
class CompilerOptions:
    """A cap of 0 is none. ``target`` is a variant, such as sm_90a, for devices of that kind."""

    fast_math: bool = False
    max_registers: int = 0
    target: str = ""


def compiler_options(config: Config) -> CompilerOptions:
    fast_math = config.get("compiler_fast_math", False)
    cap = config.get("compiler_max_registers", 0)
    target = config.get("compiler_target", "")
    for name, value, sound, wanted in (
        ("fast_math", fast_math, fast_math in (0, 1), "0 or 1"),
        (
            "max_registers",
            cap,
            isinstance(cap, int) and (cap == 0 or 24 <= cap <= 255),
            "24 to 255, or 0 for no cap",
        ),
        (
            "target",
            target,
            _TARGET.fullmatch(str(target)),
            "one such as sm_90a, or '' for the device's own",
        ),
    ):
        if not sound:
            raise AutotuneError(f"compiler_{name} has the value {value!r}.", f"Give {wanted}.")
    return CompilerOptions(bool(fast_math), cap, target)
