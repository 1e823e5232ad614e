"""Formulas mean in an exported launcher what they mean in Python."""

import random

import pytest

from autotune import AutotuneError
from autotune.deploy.export.formulas import Printer
from autotune.problem.expression import parse
from tests.deploy.programs import run

CONSTANTS = {"block": 48, "way": "up"}
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "//", "%", "&", "|", "^", "and", "or")),
    *("ceil({} / {})", "floor({} / {})", "min({}, {})", "max([{}, {}, 3])", "abs({} - {})"),
    *("({} if {} > 9 else 2)", "({} if way == 'up' else 1 // 0 + {})", "(-{} < {} <= 50)"),
    *("({} in (3, {}))", "({} not in [{}])", "(~{} + (not {}))", "({} << 2) + ({} >> 1)"),
    *("{} ** 2 + floor(sqrt(abs({})))", "ceil(log2(abs({}) + 1)) + {}"),
]


def drawn(rng, depth):
    if not depth:
        return rng.choice(["n", "n", "m", "block", "7", "(-3)"])
    return f"({rng.choice(FORMS).format(drawn(rng, depth - 1), drawn(rng, rng.randrange(depth)))})"


def test_random_formulas_have_pythons_values(tmp_path):
    rng, printer = random.Random(0), Printer(CONSTANTS, {"n": "n", "m": "m"})
    lines, wanted = [], []
    while len(wanted) < 500:
        text, size = drawn(rng, 3), {"n": rng.randrange(1, 99), "m": rng.randrange(1, 9)}
        try:
            wanted.append(int(parse(text, [*CONSTANTS, *size]).evaluate(CONSTANTS | size)))
        except ZeroDivisionError:
            continue
        lines.append(
            f'n = {size["n"]}, m = {size["m"]}; printf("%lld\\n", whole({printer(text)}));'
        )
    head = "#include <math.h>\n#include <stdio.h>\n#include <algorithm>\n"
    head += "long long whole(double x) { return llrint(x); }\nint main() { double n, m;\n"
    run("g++", "-xc++", "-", cwd=tmp_path, text=head + "\n".join(lines) + "}")
    assert [*map(int, run("./a.out", cwd=tmp_path).split())] == wanted


def test_text_that_depends_on_the_size_is_refused():
    with pytest.raises(AutotuneError, match="cannot be written in C"):
        Printer(CONSTANTS, {"n": "n"})("1 + (way == ('up' if n > 3 else 'down'))")
