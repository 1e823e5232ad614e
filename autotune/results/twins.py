"""Recognising one sweep that is stored twice, as a cache and as T4, say."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from autotune.results.naming import short_name, stem_of
from autotune.results.table import Results


def without_twins(found: Sequence[Results]) -> tuple[list[Results], list[str]]:
    """Each sweep once, from the file that says most about it, and a note on each that is left."""
    kept: dict[int, Results] = {}
    alike: dict[object, list[Results]] = defaultdict(list)
    notes = []
    for place, results in sorted(enumerate(found), key=lambda pair: _unstated(pair[1])):
        # Single precision forgives the rounding of a change of unit.
        rivals = alike[results.objective, len(results), np.float32(np.nansum(results.values))]
        if twin := next((other for other in rivals if _is_twin(results, other)), None):
            notes.append(f"Passed over: {results.origin} holds the same sweep as {twin.origin}.")
        else:
            rivals.append(results)
            kept[place] = results
    return [kept[place] for place in sorted(kept)], notes


def _unstated(results: Results) -> int:
    return sum(not fact for fact in (results.provenance, results.problem, results.size))


def _is_twin(one: Results, fuller: Results) -> bool:
    """Equal values for equal configurations, in files that contradict each other in nothing."""
    if one.provenance and one.provenance != fuller.provenance:
        return False
    if one.problem not in ("", fuller.problem) or one.size not in ((), fuller.size):
        return False
    named = all(r.problem and not (r.path and r.device == stem_of(r.path)) for r in (one, fuller))
    if named and short_name(one.device) != short_name(fuller.device):
        return False
    mine, theirs = _by_config(one), _by_config(fuller)
    return mine.keys() == theirs.keys() and np.allclose(
        [*mine.values()], [theirs[key] for key in mine], rtol=1e-6, atol=0, equal_nan=True
    )


def _by_config(results: Results) -> dict[tuple[object, ...], float]:
    """Parameters that never vary are left out, since some formats omit them."""
    columns = [
        [(name, values[place]) for place in places.tolist()]
        for (name, values), places in zip(
            results.parameters.items(), results.indices.T, strict=True
        )
        if len(np.unique(places)) > 1
    ]
    columns.sort(key=lambda column: column[0][0])
    keys = zip(*columns, strict=True) if columns else [()] * len(results)
    return dict(zip(keys, results.values.tolist(), strict=True))
