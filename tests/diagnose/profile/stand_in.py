"""Stands in for ncu or rocprofv3, by the name that it is run under. Its numbers are made up.

It takes only options that the real tool documents, runs the program, and writes the real tool's
format. STAND_IN holds, as JSON: `kernels`, the launches to report; `lacks`, counters that the card
does not have; `error`, to print and fail with; and `record`, a file for the command line.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
from pathlib import Path

SCRIPT = json.loads(os.environ["STAND_IN"])
NCU = {
    "gpu__time_duration.sum": ("ns", 2000),
    "dram__bytes_read.sum": ("byte", 6000),
    "dram__bytes_write.sum": ("byte", 4000),
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": ("%", 70),
    "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed": ("%", 80),
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": ("%", 30),
    "sm__warps_active.avg.pct_of_peak_sustained_active": ("%", 40),
}
ROCPROF = {"FETCH_SIZE": 6000 / 1024, "WRITE_SIZE": 4000 / 1024, "VALUBusy": 30}
ROCPROF["OccupancyPercent"] = 40


def last_only(place, value):
    """Earlier launches get other numbers, so that a test sees which were taken."""
    return value if place == len(SCRIPT["kernels"]) - 1 else value / 2


def ncu(parser):
    parser.add_argument("--clock-control", choices=["base", "none", "reset"])
    parser.add_argument("--cache-control", choices=["all", "none"])
    parser.add_argument("--csv", action="store_true", required=True)
    parser.add_argument("--page", choices=["raw"], required=True)
    parser.add_argument("--print-units", choices=["base"], required=True)
    parser.add_argument("--log-file", type=Path)
    parser.add_argument("--metrics", type=lambda text: sorted(text.split(",")))
    parser.add_argument("program", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    subprocess.run(options.program, check=True)
    with options.log_file.open("w") as log:
        print("==PROF== Connected to process 1 (python)", file=log)
        if "error" in SCRIPT:
            print("==ERROR==", SCRIPT["error"], file=log)
            sys.exit(1)
        table = csv.writer(log, quoting=csv.QUOTE_ALL, lineterminator="\n")
        table.writerow(["ID", "Kernel Name", "Block Size", *options.metrics])
        table.writerow(["", "", "", *(NCU[metric][0] for metric in options.metrics)])
        for place, name in enumerate(SCRIPT["kernels"]):
            values = [
                "n/a" if metric in SCRIPT["lacks"] else f"{last_only(place, NCU[metric][1]):,}"
                for metric in options.metrics
            ]
            table.writerow([place, name, "(64, 1, 1)", *values])


def rocprofv3(parser):
    parser.add_argument("--pmc", choices=ROCPROF)
    parser.add_argument("--output-format", choices=["csv"], required=True)
    parser.add_argument("-d", type=Path)
    parser.add_argument("-o")
    split = sys.argv.index("--")
    options = parser.parse_args(sys.argv[1:split])
    if "error" in SCRIPT:
        sys.exit(SCRIPT["error"])
    subprocess.run(sys.argv[split + 1 :], check=True)
    if options.pmc in SCRIPT["lacks"]:
        return
    rows = [
        [2 * place + 8, name, options.pmc, last_only(place, ROCPROF[options.pmc]), 1000, 3000]
        for place, name in enumerate(SCRIPT["kernels"])
    ]
    rows.append([99, "__amd_rocclr_copyBuffer", options.pmc, 1, 1000, 1500])
    header = "Dispatch_Id Kernel_Name Counter_Name Counter_Value Start_Timestamp End_Timestamp"
    options.d.mkdir()
    with (options.d / f"{options.o}_counter_collection.csv").open("w") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows([header.split(), *rows[::-1]])


if __name__ == "__main__":
    Path(SCRIPT["record"]).write_text(json.dumps(sys.argv[1:]))
    tool = {"ncu": ncu, "rocprofv3": rocprofv3}[Path(sys.argv[0]).name]
    tool(argparse.ArgumentParser(allow_abbrev=False))
