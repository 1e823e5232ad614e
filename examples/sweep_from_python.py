"""Tune from a script. It needs no __main__ guard."""

import autotune

sweep = autotune.tune(
    "tridiagonal",
    size={"columns": 2000, "levels": 63},
    layout="level",
    strategy="genetic_algorithm",
    budget=10,
)
print(f"{sweep.device.name}: {sweep.best.config} takes {sweep.best.time_ms:.4f} ms")

results = autotune.load(sweep.cache)
for row in results.ranking()[:3]:
    print(results.config(row), results.settled_time_ms[row])
