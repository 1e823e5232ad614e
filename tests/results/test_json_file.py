import gzip
import json

import pytest

from autotune import AutotuneError
from autotune.results import json_file
from autotune.results.json_file import read_json
from tests.results.files import document

CONTENT = document(device_name='Carte "graphique" é', times=[[4.0, 4.5], 3e-5, 2, "x", 1.0, None])
TEXT = json.dumps(CONTENT, indent=1, ensure_ascii=False)


def read(tmp_path, data):
    (tmp_path / "file.json").write_bytes(data)
    return read_json(tmp_path / "file.json")


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_reads_alike_however_it_was_saved(tmp_path, encoding, newline, packed):
    data = TEXT.replace("\n", newline).encode(encoding)
    file = read(tmp_path, gzip.compress(data) if packed else data)
    assert (file.content, file.cut) == (CONTENT, False)


@pytest.mark.parametrize("ascii_only", [False, True])
def test_a_cut_at_any_byte_keeps_exactly_the_whole_entries(tmp_path, ascii_only):
    entries = {
        f"{i}": {"é": i, "ok": True, "time": -1.5e-3, "times": [None, float("-inf")]}
        for i in range(3)
    }
    lines = [json.dumps({k: v}, ensure_ascii=ascii_only)[1:-1].encode() for k, v in entries.items()]
    head = b'{"device_name": "x", "cache": {'
    data = head + b",\n".join(lines) + b"}\n}"
    for end in range(len(head), len(data)):
        file = read(tmp_path, data[:end])
        whole = sum(line in data[:end] for line in lines)
        assert file.cut
        assert file.content["cache"] == dict(list(entries.items())[:whole]), data[:end]


def test_a_cut_gzip_stream_gives_its_beginning(tmp_path):
    content = document({"x": list(range(3000))}, [1 + i / 7 for i in range(3000)])
    data = gzip.compress(json.dumps(content).encode())
    file = read(tmp_path, data[: len(data) * 3 // 4])
    assert file.cut
    assert 1000 < len(file.content["cache"]) < 3000
    assert file.content["cache"].items() <= content["cache"].items()


def test_a_last_comma_and_the_zeros_that_a_crash_leaves_are_passed_over(tmp_path):
    assert read(tmp_path, b'{"cache": {"1": {"x": 1},}\n}').content == {"cache": {"1": {"x": 1}}}
    assert read(tmp_path, b'{"cache": {"1": {"x": 1},\0\0\0').content == {"cache": {"1": {"x": 1}}}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (b"block,time\n1,2\n", "does not hold a JSON object"),
        (b'{"device_name": "A', "before its first entry"),
        (b'{"cache": {\n"1": {"x": 1, "ti\n"2": {"x": 2}}}', "line 2"),
        (b'{"cache": {}}\n{"cache": {}}', "Extra data"),
        (b'{"a": ' + b"[" * 100_000, "nests too deeply"),
        (b"\x1f\x8b" + b"nonsense" * 9, "damaged gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(tmp_path, data, cause):
    with pytest.raises(AutotuneError, match=cause):
        read(tmp_path, data)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_holds_after_decompression(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(json_file, "MAX_FILE_BYTES", 2**20)
    assert read(tmp_path, pack(b"{}".ljust(2**20))).content == {}
    with pytest.raises(AutotuneError, match="more than 1 MiB"):
        read(tmp_path, pack(b"{}".ljust(2**20 + 1)))
