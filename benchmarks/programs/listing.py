"""List the hotspot kernel's tuning space; print the seconds, the count and a digest of the set.

listing.py ours|baseline|stock text|functions [--small]
"""

import hashlib
import json
import sys
import time

lister, form = sys.argv[1:3]
steps = list(range(1, 4 if "--small" in sys.argv else 11))
PARAMETERS = {
    "block_size_x": [1, 2, 4, 8, 16, *range(32, 1025, 32)],
    "block_size_y": [1, 2, 4, 8, 16, 32],
    "tile_x": steps,
    "tile_y": steps,
    "steps": steps,
    "unroll": steps,
    "shared_power": [0, 1],
}
TEXT = [
    "block_size_x * block_size_y >= 32",
    "block_size_x * block_size_y <= 1024",
    "steps % unroll == 0",
    "(block_size_x * tile_x + 2 * steps) * (block_size_y * tile_y + 2 * steps)"
    " * (2 + shared_power) * 4 <= 49152",
]
# Kernel Tuner takes only lambdas of one argument, and turns their source into text.
FUNCTIONS = [
    lambda p: p["block_size_x"] * p["block_size_y"] >= 32,
    lambda p: p["block_size_x"] * p["block_size_y"] <= 1024,
    lambda p: p["steps"] % p["unroll"] == 0,
    lambda p: (
        (p["block_size_x"] * p["tile_x"] + 2 * p["steps"])
        * (p["block_size_y"] * p["tile_y"] + 2 * p["steps"])
        * (2 + p["shared_power"])
        * 4
        <= 49152
    ),
]
restrictions = {"text": TEXT, "functions": FUNCTIONS}[form]

if lister == "stock":
    from kernel_tuner.searchspace import Searchspace

    def build():
        return Searchspace(PARAMETERS, restrictions, max_threads=1024).list
else:
    from autotune.problem import space

    def build():
        return (space.Space if lister == "ours" else space.restricted)(PARAMETERS, restrictions)


started = time.perf_counter()
points = build()
count = len(points)
seconds = time.perf_counter() - started
listed = repr(sorted(tuple(map(int, point)) for point in points))
digest = hashlib.sha256(listed.encode()).hexdigest()
print(json.dumps({"seconds": seconds, "count": count, "digest": digest}))
