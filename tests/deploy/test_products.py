"""Exported launchers with tensor maps, clusters and grids that fit the GPU."""

import pytest

import autotune
from autotune.diagnose.inspection import Inspector
from tests.deploy.programs import HERE, emulated, export, run, tool
from tests.test_shipped_sweeps import WINNERS
from tests.toolchains import compiler_or_skip


def built(folder, device, architecture):
    export((), "c", folder, "gemm", [device], precision="bfloat16")
    run(
        "make",
        "-j4",
        "-f",
        "gemm_build.mk",
        f"ARCH={architecture}",
        f"NVCC={tool('nvcc')}",
        cwd=folder,
    )


@pytest.mark.gpu
def test_one_program_multiplies_any_shape_on_a_gpu(tmp_path):
    gpu = autotune.list_devices()[0]
    built(tmp_path, gpu, gpu.architecture)
    run("nvcc", "-O2", HERE / "product.cu", "-I.", "-L.", "-lgemm", cwd=tmp_path)
    fast = "hopper" if gpu.architecture == "sm_90" else "tiled"
    for *numbers, path in [
        (4096, 4096, 4096, 0, fast),
        (5000, 3000, 520, 8, fast),
        (100, 8, 8, 0, fast),
        (999, 1001, 512, 3, fast),
        (500, 300, 333, 1, "tiled"),
    ]:
        if numbers[3] == 3 and fast == "hopper":  # Rows of a that the TMA cannot take.
            assert "16 bytes" in run("./a.out", *numbers, cwd=tmp_path, check=False).stdout
            numbers[3] = 8
        assert run("./a.out", *numbers, cwd=tmp_path) == f"right, by {path}\n"


def test_hoppers_launcher_builds_with_nvcc(tmp_path):
    built(tmp_path, "H100", "sm_90")
    text = (tmp_path / "gemm_launch.cu").read_text()
    assert all(f"queue.{name}(" in text for name in ("tensor_map", "resident"))
    assert b"sm_90a" in (tmp_path / "libgemm.a").read_bytes()


@pytest.mark.parametrize("architecture", ["sm_75", "gfx942"])
def test_other_gpus_get_the_tiled_path_at_any_shape(tmp_path, monkeypatch, architecture):
    """Both have as much shared memory as the emulator."""
    export((), "c", tmp_path, "gemm", [architecture], precision="bfloat16")
    library = emulated(tmp_path, hip=architecture == "gfx942")
    run("g++", "-xc++", HERE / "product.cu", "-I.", f"-I{HERE}", "-xnone", library, cwd=tmp_path)
    monkeypatch.setenv("FAKE_NAME", "some GPU")
    monkeypatch.setenv("FAKE_ARCH", architecture)
    for numbers in [(40, 24, 72, 0), (33, 17, 19, 3), (20, 21, 16, 1)]:
        assert run("./a.out", *numbers, cwd=tmp_path) == "right, by tiled\n"


@pytest.mark.parametrize("winner", [each for each in WINNERS if each["problem"] == "gemm"])
def test_the_shipped_winners_are_neither_serialised_nor_spill(winner):
    compiler_or_skip("sm_90")
    case, config = {name: winner[name] for name in ("size", "precision")}, winner["config"]
    text = ",".join(f"{name}={value}" for name, value in config.items())
    (found,) = Inspector(autotune.load_problem("gemm"), "sm_90", config=text, **case).run(1)
    instruction = "HGMMA" if config["path"] == "hopper" else "HMMA"
    assert found.kernels[0].matrix_instructions == (instruction,)
    assert {finding.kind for finding in found.findings} <= {"low_occupancy"}
