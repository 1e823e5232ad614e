"""Holds today's JSON against the release's."""

import json

import pytest

from tests.release.scenarios import PRINTED


def printed(name):
    return json.loads((PRINTED / f"{name}.json").read_text())


def differences(then, now, varying=(), path="", exact=True):
    """Yield each key, type or value of `then` that `now` lacks. New keys are no difference.

    Under a key named in `varying`, only keys and types count, and a list may have any length.
    """
    if type(then) is not type(now):
        yield f"{path}: {then!r} became {now!r}"
    elif isinstance(then, dict):
        for key, value in then.items():
            if key in now:
                strict = exact and key not in varying
                yield from differences(value, now[key], varying, f"{path}.{key}", strict)
            else:
                yield f"{path}.{key} is gone"
    elif isinstance(then, list):
        if len(then) != len(now) and (exact or not now):
            yield f"{path}: {len(then)} items became {len(now)}"
        for place, pair in enumerate(zip(then, now, strict=False)):
            yield from differences(*pair, varying, f"{path}[{place}]", exact)
    elif exact and now != (pytest.approx(then) if isinstance(then, float) else then):
        yield f"{path}: {then!r} became {now!r}"
