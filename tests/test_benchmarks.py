"""The benchmarks that can take the CPU device still run. No time is judged here."""

from benchmarks import kernels, placement


def test_the_kernel_benchmark_sweeps_once_and_prints_a_row(tmp_path, capsys):
    options = ["--cache", str(tmp_path), "--device", "cpu", "--only", "surface_extrapolation"]
    kernels.main(options)
    (file,) = tmp_path.glob("*.json")
    written = file.stat().st_mtime_ns
    kernels.main(options)
    assert file.stat().st_mtime_ns == written
    printed = capsys.readouterr().out
    assert printed.count("CPU emulator") == printed.count("| surface_extrapolation | 5,000 |") == 2


def test_the_placement_benchmark_prints_a_row_for_each_layout(capsys):
    placement.main(["--device", "cpu", "--only", "tridiagonal", "rayleigh_damping"])
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    names = [row.split("|")[1].strip() for row in rows[2:]]
    assert names == ["tridiagonal, column", "tridiagonal, level", "rayleigh_damping"]
