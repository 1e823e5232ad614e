"""Kernel summaries of Nsight Systems and rocprofv3, as one view of a step."""

import pytest

NSYS = """Processing [report1.sqlite] with [cuda_gpu_kern_sum.py]...

Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Name
25.0,1000000,10,100000.0,100000.0,90000,110000,2000.0,"fill(double *, int)"
75.0,3000000,2,1500000.0,1500000.0,1500000,1500000,0.0,"void solve<(int)8>(double *, int)"
"""
ROCPROF = """"Name","Calls","TotalDurationNs","AverageNs","Percentage","MinNs","MaxNs","StdDev"
"fill(double *, int)",10,2000000,200000.0,100.0,190000,210000,10000.0
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_summaries_are_ranked_side_by_side(run, tmp_path, encoding):
    (one := tmp_path / "h100.csv").write_text(NSYS, encoding, newline="\r\n")
    (other := tmp_path / "mi300.csv").write_text(
        ROCPROF.replace('",', '"\t').replace("0,", "0\t"), encoding
    )
    _, solve, fill, _, *sentences = run("step", one, other)[0].splitlines()
    assert solve.split()[-5:] == ["2", "3", "ms", "±0.0%", "75.0%"]
    assert fill.split()[3:] == ["10", "1", "ms", "±2.0%", "25.0%", "2", "ms", "±5.0%", "100.0%"]
    assert sentences == ["[1] h100: the kernels take 4 ms.", "[2] mi300: the kernels take 2 ms."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "neither a capture nor a summary"),
        (ROCPROF.replace("2000000", "nan"), "line 2, is damaged"),
        (ROCPROF.splitlines()[0], "lists no kernel"),
        (ROCPROF + '"cut",3', "line 3, is damaged"),
    ],
)
def test_another_file_is_refused(run, tmp_path, text, message):
    (file := tmp_path / "a.csv").write_text(text)
    assert message in run("step", file, code=2)[1]
