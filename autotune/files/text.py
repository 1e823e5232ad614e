"""Turning the bytes of a user's file into text."""

from autotune.errors import AutotuneError

# Most bytes are valid in several of these. The lowest rank wins, so that a source's digest rests on
# no guess: the library's own first choice takes some UTF-8 for Windows-1252.
_RANKS = {"utf_8": 0, "utf_16": 1, "cp1252": 2, "latin_1": 3, "utf_16_le": 4, "utf_16_be": 4}


def decode(data: bytes, name: object) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252. ``name`` is for messages."""
    from charset_normalizer import from_bytes

    if data.startswith(b"version https://git-lfs"):
        raise AutotuneError(
            f"{name} is a Git LFS pointer, not the data.",
            "Install Git LFS and run 'git lfs pull' in that repository.",
        )
    readings = from_bytes(
        data, cp_isolation=list(_RANKS), threshold=float("inf"), preemptive_behaviour=False
    )
    return str(min(readings, key=lambda r: ("\0" in str(r)[:2], _RANKS[r.encoding])))
