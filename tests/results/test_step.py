"""Kernel summaries of Nsight Systems and rocprofv3, as one view of a step."""

import re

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
    assert " ".join(fill.split()) == "fill 10 1 ms ±2.0% 25.0% 10 2 ms ±5.0% 100.0%"
    assert sentences == ["[1] h100: the kernels take 4 ms.", "[2] mi300: the kernels take 2 ms."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "neither a capture nor a summary"),
        (ROCPROF.replace("2000000", "nan"), "line 2, is damaged: under 'totaldurationns'"),
        (ROCPROF.replace(",10,", ",ten,"), "'ten' is no number of calls"),
        (ROCPROF.splitlines()[0], "lists no kernel"),
        (ROCPROF + '"cut",3', "line 3, is damaged"),
    ],
)
def test_another_file_is_refused(run, tmp_path, text, message):
    (file := tmp_path / "a.csv").write_text(text)
    assert message in run("step", file, code=2)[1]


@pytest.mark.parametrize(
    ("nsys", "rocprof", "row"),
    [
        ("f(const double *, int)", "f(double const*, int) [clone .kd]", "f"),
        (
            "void a::f<double, (int)8>(const T1 *)",
            "void a::f<double, 8>(double const*)",
            "a::f<double, 8>",
        ),
        ("void f<(bool)1, (unsigned int)4>()", "void f<true, 4u>()", "f<true, 4>"),
        ("<unnamed>::f(void (*)(int))", "(anonymous namespace)::f(void (*)(int))", "f"),
        ("f<const double *, int *>()", "f<double const*, int*>()", "f<double const*, int*>"),
        ("step_2l", "step_2l.kd", "step_2l"),
    ],
)
def test_two_profilers_spellings_of_a_kernel_share_a_row(run, tmp_path, nsys, rocprof, row):
    (one := tmp_path / "a.csv").write_text(f'Total Time (ns),Instances,Name\n1000,1,"{nsys}"')
    (other := tmp_path / "b.csv").write_text(
        f'Name,Calls,TotalDurationNs,StdDev\n"{rocprof}",2,6000,n/a'
    )
    cells = re.split(r"  +", run("step", one, other)[0].splitlines()[1])
    assert cells == [row, "1", "1 µs", "100.0%", "2", "6 µs", "100.0%"]
