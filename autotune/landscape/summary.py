"""A study as JSON, and a space as a row of a table. Outside scripts depend on these keys."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np
from msgspec import to_builtins

from autotune.landscape.centrality import MARGINS
from autotune.landscape.graph import has_whole_product
from autotune.landscape.portability import TARGET, RatedConfig
from autotune.landscape.search import MARGIN
from autotune.landscape.space import MeasuredSpace

if TYPE_CHECKING:
    from autotune.landscape.study import Group, Study


def summary_of(study: Study) -> dict[str, object]:
    """A study as JSON. The top-level ``portability`` is that of the first group that has one."""
    portabilities = [_portability(group) for group in study.groups]
    return {
        **asdict(study.method),
        "margins": MARGINS,
        "spaces": [_space(space, group) for group in study.groups for space in group.spaces],
        "portability": next(filter(None, portabilities), None),
        "groups": [
            {
                "problem": group.title,
                "devices": [space.label for space in group.spaces],
                "portability": portability,
                "cover": {"target": TARGET, "configurations": list(map(_choice, group.cover))}
                if group.cover
                else None,
                "correlations": list(map(asdict, group.correlations)),
                "notes": group.notes,
            }
            for group, portability in zip(study.groups, portabilities, strict=True)
        ],
        "skipped": study.skipped,
    }


def measures_of(space: MeasuredSpace) -> dict[str, object]:
    results = space.results
    return {
        "device": space.label,
        "vendor": results.vendor or None,
        "partial": space.partial is not None,
        "measured": len(results),
        "valid": space.valid,
        "objective": results.objective.name,
        "best": float(results.values[np.nanargmin(results.fitness)]),
        "median": space.distribution.median,
        "gain_over_default": space.gain_over_default,
        "max_over_median": space.max_over_median,
        "local_minima": space.graph.local_minima,
        "centrality": float(space.centrality[MARGINS.index(MARGIN)]),
        "random_evaluations": space.effort.random,
        "local_evaluations": space.effort.local,
        "noise": space.noise and space.noise.median,
        "bound": space.bound and space.bound.by,
    }


def _space(space: MeasuredSpace, group: Group) -> dict[str, object]:
    results, interval, noise = space.results, space.centrality_interval, space.noise
    return {
        "file": str(results.path) if results.path else None,
        "problem": group.title,
        "device": space.label,
        "device_name": results.device,
        "vendor": results.vendor or None,
        "emulated": results.emulated,
        "checked_against": results.checked_against,
        "objective": asdict(results.objective),
        "nodes": space.graph.nodes,
        "whole_product": has_whole_product(results),
        "measured": len(results),
        "valid": space.valid,
        "edges": space.graph.edges,
        "local_minima": space.graph.local_minima,
        "partial": space.partial is not None,
        "comparable": space.comparable,
        "distribution": asdict(space.distribution),
        "max_over_median": space.max_over_median,
        "gain_over_default": space.gain_over_default,
        "best": space.best,
        "bound": space.bound and asdict(space.bound),
        "bound_counts": space.bound_counts,
        "floors": to_builtins(space.floors),
        "centrality": space.centrality.tolist(),
        "centrality_interval": interval
        and {"low": interval.low.tolist(), "high": interval.high.tolist()},
        "expected_evaluations": {"margin": MARGIN, **asdict(space.effort)},
        "parameters": [{**asdict(e), "worst_loss": e.worst_loss} for e in space.effects],
        "interactions": list(map(asdict, space.interactions)),
        "failures": space.failures and asdict(space.failures),
        "where": results.sliced_by,
        "noise": noise
        and {
            "median": noise.median,
            "p95": noise.p95,
            "configurations": len(noise.spread),
            "remeasured": noise.remeasured,
        },
        "notes": space.notes,
    }


def _portability(group: Group) -> dict[str, object] | None:
    if (portability := group.portability) is None:
        return None
    return {
        "problem": group.title,
        "columns": portability.columns,
        "rows": portability.rows,
        "matrix": portability.matrix.tolist(),
        "configurations": [choice.config for choice in portability.choices],
        "common_configurations": portability.common_configurations,
        "best_all_score": portability.choices[-1].score,
        "best_all_configuration": portability.choices[-1].config,
        "most_portable": list(map(_choice, portability.most_portable)),
    }


def _choice(choice: RatedConfig) -> dict[str, object]:
    efficiency = [None if math.isnan(value) else value for value in choice.efficiency]
    return {"config": choice.config, "efficiency": efficiency, "score": choice.score}
