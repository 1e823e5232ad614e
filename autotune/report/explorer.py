"""Every configuration of a problem, in the columns that the report's linked views read."""

import numpy as np

from autotune.landscape.study import Group
from autotune.report.looks import Looks
from autotune.report.tables import device_name
from autotune.results.naming import printable


def explorer_data(group: Group, looks: Looks) -> list[dict[str, object]]:
    """For each device, its rows from the best to the worst, and then its failures.

    Equal ``keys`` mark one configuration on different devices.
    """
    devices: list[dict[str, object]] = []
    for number, space in enumerate(group.spaces):
        results = space.results
        ranking, failed = results.ranking(), np.flatnonzero(~results.valid)
        order = np.concatenate([ranking, failed])
        keys = np.zeros(len(results), int)
        if group.spaces[1:]:
            keys[results.valid] = group.efficiencies.rows[number]
        measures = {}
        if used := space.resources:
            measures = {
                "Registers per thread": used.registers,
                "Shared memory per block, KiB": used.shared_bytes / 1024,
                "Possible occupancy, %": 100 * used.occupancy,
            }
        values = results.settled_time_ms if results.score is None else results.score
        lists = zip(results.parameters.items(), results.indices[order].T, strict=True)
        devices.append(
            {
                "name": printable(device_name(space)),
                "colour": looks[space.label].colour,
                "objective": printable(results.objective.name),
                "values": values[ranking].astype(np.float32),
                "shares": space.settled_efficiency[ranking].astype(np.float32),
                "keys": keys[ranking],
                "failures": [
                    printable(results.failures[row].kind) if row in results.failures else "failed"
                    for row in failed.tolist()
                ],
                "default": None
                if space.default_row is None
                else int(np.argmax(order == space.default_row)),
                "parameters": [
                    {
                        "name": printable(name),
                        "texts": [*map(printable, listed)],
                        "literals": [*map(ascii, listed)],
                        "places": places,
                    }
                    for (name, listed), places in lists
                    if len(listed) > 1
                ],
                "measures": [
                    {"name": name, "values": column[ranking]}
                    for name, column in measures.items()
                    if np.isfinite(column).any()
                ],
            }
        )
    return devices
