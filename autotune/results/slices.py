"""Which stored configurations a user's restrictions keep."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.errors import AutotuneError
from autotune.problem.batch import Batch, Column
from autotune.problem.config import Config, Value
from autotune.problem.restrictions import Restriction, rule_for

Where: TypeAlias = Restriction | Sequence[Restriction] | None


def restrictions_of(where: Where) -> list[Restriction]:
    if isinstance(where, list | tuple):
        return list(where)
    return [] if where is None else [where]  # type: ignore[list-item]


def holds(where: Where, config: Config, size: Mapping[str, Any]) -> bool:
    """Whether one configuration meets all the restrictions."""
    rules = (rule_for(restriction, config, size) for restriction in restrictions_of(where))
    return not any(rule.broken_by(config) for rule in rules)


def rows_where(
    restriction: Restriction,
    parameters: Mapping[str, Sequence[Value]],
    indices: NDArray[np.int32],
    size: Mapping[str, Any],
) -> tuple[NDArray[np.intp], str]:
    """The rows for which a restriction holds, and its name. It may read the ``size`` too."""
    try:
        rule = rule_for(restriction, parameters, size)
    except AutotuneError as error:
        texts = (v for values in parameters.values() for v in values if isinstance(v, str))
        if bare := next((text for text in texts if f"name {text!r}" in error.cause), None):
            raise AutotuneError(error.cause, f"Put a text value in quotes: {bare!r}.") from None
        raise
    pairs = list(zip(parameters.items(), indices.T, strict=True))
    columns = {name: Column(values, places) for (name, values), places in pairs}
    outcome = Batch(parameters, columns, len(indices)).test(rule)
    for row in np.flatnonzero(outcome.raised)[:1]:
        # Asked about one configuration, the rule raises an error that names it.
        rule.broken_by({name: values[places[row]] for (name, values), places in pairs})
    return np.flatnonzero(outcome.passed), rule.label
