"""The header and the module, compiled and asked at random, against ``best``."""

import json
import random
from dataclasses import replace

import pytest

import autotune
from autotune import AutotuneError, Dimension, Launch
from autotune.deploy.export.text import identifiers
from autotune.deploy.export.thresholds import is_threshold
from autotune.deploy.loading import open_indexes
from autotune.deploy.selection import Chooser
from autotune.deploy.targets import identify
from autotune.paths import bundled
from autotune.problem.expression import parse
from tests.deploy.programs import export, run, tool
from tests.deploy.sweeps import (
    A100,
    ARCHITECTURES,
    EMULATOR,
    H100,
    H200,
    MI250X,
    SOURCE,
    WRONG,
    scaling,
    store,
)
from tests.results.files import document, write

C_PROGRAM = r"""
#include <stdio.h>
#include <string.h>
#include "scaling_tuned.h"
int main(void) {
  char device[99], architecture[99], precision[99], layout[99];
  scaling_size size;
  while (scanf(" \"%[^\"]\" %s %s %s %lld %lld %lld %lld", device, architecture, precision, layout,
               &size.columns, &size.levels, &size.rows, &size.halo) == 8) {
    const scaling_entry* entry = scaling_lookup(strcmp(device, "-") ? device : NULL, architecture,
                                                precision, layout, size);
    printf("%s %d\n", entry ? entry->match : "none", entry ? entry->config.block : 0);
  }
  return 0;
}
"""
FORTRAN_PROGRAM = """
program ask
  use scaling_tuned
  implicit none
  character(len=99) :: device, architecture, precision, layout
  type(scaling_size) :: size
  type(scaling_entry) :: entry
  integer :: status
  do
    read (*, *, iostat=status) device, architecture, precision, layout, size
    if (status /= 0) exit
    entry = scaling_lookup(device, architecture, precision, layout, size)
    if (.not. entry%found) entry%match = "none"
    print '(a, 1x, i0)', trim(entry%match), entry%config%block
  end do
end program
"""
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
LANGUAGES = {
    "c99": ["gcc", "-xc", "-std=c99", "-Wconversion", "-Wshadow", *STRICT],
    "c++11": ["g++", "-xc++", "-std=c++11", "-O2", *STRICT],
    "c++17": ["g++", "-xc++", "-std=c++17", *STRICT],
    "fortran": ["gfortran", "-std=f2008", "-fcheck=all", *STRICT],
}
# Its grid outgrows a GPU's with many rows, and its restrictions look at the halo and the warp.
PROBLEM = scaling(
    source=SOURCE.replace(
        "if (i < n) y[i] = 2 * x[i]", "for (int j = i; j < n; j += 32) y[j] = 2 * x[j]"
    ),
    size={**scaling().size, "rows": Dimension(10, maximum=10**8), "halo": Dimension(0, minimum=0)},
    restrictions=["block % warp_size == 0", "halo < block"],
    launches=lambda case, c: Launch("scale", (1, -(-case.size["rows"] // c["block"])), c["block"]),
)


def built(folder, language, program, *flags):
    compiler, *options = LANGUAGES[language]
    (folder / (name := "ask.f90" if language == "fortran" else "ask.c")).write_text(program)
    modules = sorted(folder.glob("*_tuned.f90")) if language == "fortran" else []
    run(tool(compiler), *options, *flags, *modules, name, "-o", language, cwd=folder)
    return f"./{language}"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("lookup"), random.Random(0)
    for device in (H100, H100, H100, H200, H200, A100, MI250X, EMULATOR):
        for precision, layout in [
            ("float64", "column"),
            ("float32", "column"),
            ("float64", "level"),
        ]:
            size = {"columns": rng.choice([99, 399, 500, 10**5]), "rows": rng.choice([1, 900])}
            case = {"precision": precision, "layout": layout, "levels": rng.choice([63, 80, 80])}
            times = [rng.uniform(1, 2) for _ in range(4)]
            store(folder / "results", device, times, problem=PROBLEM, **case, **size)
    # 128 wins at one size and is wrong at another, so it may answer for the first alone.
    for columns, last in ((199, 0.5), (7, WRONG)):
        store(folder / "results", H200, [1, 2, 3, last], problem=PROBLEM, columns=columns, rows=1)
    for kind in ("c", "fortran"):
        export(folder / "results", kind, folder, PROBLEM, levels=[63, 80])
    return folder


@pytest.fixture(scope="module")
def queries(exported):
    """Each with what ``best`` says, and whether the table has no reason to be silent."""
    rng, (index,) = random.Random(1), open_indexes(exported / "results", PROBLEM)
    gpus = [(name, target) for name, target in ARCHITECTURES.items() if name != EMULATOR]
    others = ["sm_90a", "sm_86", "sm_130", "gfx90a:xnack-", "gfx1100", "gfx1299", "xe3", "cpu32"]
    devices = [*gpus, ("NVIDIA GH200 480GB", "sm_90"), *(("-", other) for other in others)]
    asked = []
    for _ in range(600):
        name, architecture = rng.choice(devices)
        case = (rng.choice(["float64", "float32"]), rng.choice(["column", "level"]))
        size = {
            "columns": rng.choice([199, 99, round(10 ** rng.uniform(0, 6.7))]),  # 199 is a tie
            "levels": rng.choice([63, 80, 80, 80, 81]),
            "rows": round(10 ** rng.uniform(0, rng.choice([2, 2, 6.9]))),
            "halo": rng.choice([0] * 9 + [70]),
        }
        target = (
            identify("cpu") if architecture == "cpu32" else identify(name.strip("-"), architecture)
        )
        try:
            choice = Chooser(index).choose([target], [index.query(size, *case)])
        except AutotuneError:
            answer, plain = "none 0", False
        else:
            answer = f"{choice.match} {choice.config['block']}"
            plain = choice.match != "default" and not size["halo"] and size["rows"] <= 100
            plain &= size["levels"] != 81
        line = " ".join(map(str, [f'"{name}"', architecture, *case, *size.values()]))
        asked.append((line, answer, plain))
    return asked


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_lookup_agrees_with_best(exported, queries, language):
    program = built(exported, language, FORTRAN_PROGRAM if language == "fortran" else C_PROGRAM)
    answers = run(program, cwd=exported, text="".join(f"{line}\n" for line, _, _ in queries))
    for (line, wanted, plain), answer in zip(queries, answers.splitlines(), strict=True):
        assert answer == wanted or (answer == "none 0" and not plain), line
    matches = {answer.split()[0] for answer in answers.splitlines()}
    assert matches >= {"device", "architecture", "vendor", "portable", "none"}


def test_selection_at_compile_time(exported):
    entries = json.loads(export(exported / "results", "json", exported, PROBLEM)["tuned.json"])
    entry = next(e for e in entries["problems"][0]["entries"] if e["device"] == H200)
    case = {key: entry[key] for key in ("size", "precision", "layout")}
    flags = [f"-DSCALING_SIZE_{name.upper()}={value}" for name, value in entry["size"].items()]
    flags += [f"-DSCALING_{key}_{entry[key]}".upper() for key in ("precision", "layout")]
    size = ", ".join(map(str, entry["size"].values()))
    for macro, device, architecture in [
        ("DEVICE_NVIDIA_H200", H200, "sm_90"),
        ("ARCH_GFX942", "", "gfx942"),
    ]:
        choice = autotune.best(
            exported / "results", problem=PROBLEM, device=device or architecture, **case
        )
        lookup = (
            f'"{device}", "{architecture}", "{entry["precision"]}", "{entry["layout"]}", {{{size}}}'
        )
        program = f"""
            #include "scaling_tuned.h"
            static_assert(SCALING_CONFIG_BLOCK == {choice.config["block"]});
            static_assert(scaling_lookup({lookup})->config.block == SCALING_CONFIG_BLOCK);
        """
        built(exported, "c++17", program, "-fsyntax-only", f"-DSCALING_{macro}", *flags)
    for wrong in ("-DSCALING_SIZE_COLUMNS=7", "-DSCALING_SIZE_HALO=1"):
        command = ["gcc", "-E", "-DSCALING_ARCH_SM_90", *flags, wrong, "scaling_tuned.h"]
        assert "was not exported" in run(*command, cwd=exported, check=False).stderr


HOSTILE = [
    '"; system("x"); "',
    "*/ #error /*",
    "a\n#error b\r\n!$omp c & ",
    "back\\slash\\",
    "../../up/'s",
    "??/ %s {{ 7 }} é😀",
    "\n" * 200,
]


@pytest.mark.parametrize("language", ["c99", "c++17", "fortran"])
def test_text_from_files_stays_text(tmp_path, language):
    names = ["int", "Int", "2 b", "a" * 80, "a" * 81, "", *HOSTILE[:2]]
    values = [HOSTILE[0], HOSTILE[2], "\\", 2**40, -1.5e-7, True, HOSTILE[5], 2**70]
    for number, device in enumerate([*HOSTILE, "", "x" * 999]):
        parameters = {"block": [number], **{n: [v] for n, v in zip(names, values, strict=True)}}
        problem = replace(scaling(name=HOSTILE[1]), parameters=parameters)
        file = store(tmp_path / "results", device, [1], problem=problem, architecture="sm_9\n*/")
        file.rename(file.with_name(f"f{device.replace('/', '')[:40]}{number}.json"))
    fortran = language == "fortran"
    files = export(tmp_path / "results", "fortran" if fortran else "c", tmp_path)
    assert list(files) == ["error_tuned.f90" if fortran else "error_tuned.h"]
    members = identifiers(names)

    def spelt(text):
        if fortran:
            return "// &\n".join(f"char({byte})" for byte in text.encode())
        return '"' + "".join(f"\\{byte:03o}" for byte in text.encode()) + '"'

    lines = []
    for number, device in enumerate(HOSTILE):
        arguments = f'{spelt(device)}, "sm_1", "float64", "column", '
        if fortran:
            lines.append(f"e = error_lookup({arguments}error_size())")
            lines.append(f"if (e%config%block /= {number}) error stop 1")
        else:
            lines.append(f"e = error_lookup({arguments}size);")
            lines.append(f"if (e->config.block != {number}) return 1;")
    for name, value in zip(names, values, strict=True):
        text = isinstance(value, str) or value == 2**70
        if fortran and text:
            lines.append(f"if (e%config%{members[name]} /= {spelt(str(value))}) error stop 2")
        elif fortran:
            number = f"{value:.17e}".replace("e", "d")
            lines.append(f"if (abs(e%config%{members[name]} - ({number})) > 0) error stop 2")
        elif text:
            lines.append(f"if (strcmp(e->config.{members[name]}, {spelt(str(value))})) return 2;")
        else:
            lines.append(f"if (e->config.{members[name]} != {value + 0}) return 2;")
    if fortran:
        opening, closing = "program p\nuse error_tuned\ntype(error_entry) :: e\n", "\nend program\n"
    else:
        opening = '#include <string.h>\n#include "error_tuned.h"\n'
        opening += "int main(void) { const error_entry* e; error_size size = {1000, 80};\n"
        closing = "\nreturn 0; }\n"
    run(built(tmp_path, language, opening + "\n".join(lines) + closing), cwd=tmp_path)


def test_a_file_with_no_size_precision_or_name(tmp_path):
    write(tmp_path / "A100.json", document(problem_size=[], kernel_name="", device_name=""))
    export(tmp_path / "A100.json", "c", tmp_path)
    export(tmp_path / "A100.json", "fortran", tmp_path)
    program = """#include "kernel_tuned.h"
        int main(void) { kernel_size size = {0};
          return kernel_lookup(0, "sm_80", 0, 0, size)->config.block != 128; }
    """
    run(built(tmp_path, "c99", program), cwd=tmp_path)
    program = """program p
        use kernel_tuned
        type(kernel_entry) :: e
        e = kernel_lookup("", "sm_80", "", "", kernel_size())
        if (e%config%block /= 128) error stop
        end program
    """
    run(built(tmp_path, "fortran", program), cwd=tmp_path)


@pytest.mark.parametrize(
    ("restriction", "expected"),
    [
        ("mapping != 'flat' or (n + 32) * (levels + 1) < 2**31 - 2**16", True),
        ("not ceil(n / block) > 65535", True),
        ("n % block == 0", False),
        ("n % block < 5", False),
        ("n != 7", False),
        ("n - 7 or block > 1", False),
        ("n < 5 or n > 9", False),
        ("not 5 < n < 9", False),
        ("block / (n - 7) < 1", False),
        ("abs(n - 7) > 1", False),
    ],
)
def test_which_restrictions_only_bound_a_size(restriction, expected):
    tree = parse(restriction, ["n", "block", "levels", "mapping"]).tree
    assert is_threshold(tree, "n") == expected


def test_a_size_that_is_only_bounded_may_differ_from_the_measured_one(tmp_path):
    winners = bundled("cache") / "winners.json"
    export(winners, "c", tmp_path, "exner", ["H100"], precision="float64")
    choice = autotune.best(winners, problem="exner", device="H100", size="MeteoSwiss")
    program = f"""#include "exner_tuned.h"
        int main(void) {{ exner_size size = {{44528, 80, 0, 44528, 0, 80, 0}};
          const exner_entry* entry = exner_lookup(0, "sm_90", "float64", 0, size);
          return !entry || entry->config.block_size_x != {choice.config["block_size_x"]}; }}
    """
    run(built(tmp_path, "c99", program), cwd=tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"restrictions": ["columns % 8 == 0"]},
        {
            "restrictions": ["columns < 5000"],
            "defines": lambda case, config: {"REAL": case.ctype, "N": case.size["columns"]},
        },
    ],
)
def test_a_size_that_is_restricted_otherwise_or_compiled_in_may_not(tmp_path, changes):
    problem = scaling(**changes)
    store(tmp_path / "results", H100, [1, 2, 2, 2], problem=problem)
    text = export(tmp_path / "results", "json", tmp_path, problem, ["H100"])["tuned.json"]
    reach = json.loads(text)["problems"][0]["entries"][0]["reach"]
    assert reach["least"]["columns"] == reach["most"]["columns"] == 1000
