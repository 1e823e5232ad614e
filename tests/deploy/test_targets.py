import pytest

from autotune.deploy.targets import identify, meant_by


@pytest.mark.parametrize(
    ("name", "architecture", "vendor"),
    [
        ("NVIDIA GH200 480GB", "sm_90", "NVIDIA"),
        ("h100", "sm_90", "NVIDIA"),
        ("NVIDIA H200 NVL", "sm_90", "NVIDIA"),
        ("NVIDIA A100-SXM4-80GB", "sm_80", "NVIDIA"),
        ("A100-PCIE", "sm_80", "NVIDIA"),
        ("NVIDIA RTX A4000", "sm_86", "NVIDIA"),
        ("RTX3090Ti", "sm_86", "NVIDIA"),
        ("NVIDIA RTX 4000 Ada Generation", "sm_89", "NVIDIA"),
        ("Quadro RTX 4000", "sm_75", "NVIDIA"),
        ("Tesla T4", "sm_75", "NVIDIA"),
        ("AMD Instinct MI250X", "gfx90a", "AMD"),
        ("NVIDIA B300 SXM6 AC", "sm_103", "NVIDIA"),
        ("NVIDIA Thor", "sm_110", "NVIDIA"),
        ("NVIDIA GB10", "sm_121", "NVIDIA"),
        ("AMD Instinct MI355X", "gfx950", "AMD"),
        ("AMD Radeon RX 9060 XT", "gfx1200", "AMD"),
        ("AMD Radeon AI PRO R9700", "gfx1201", "AMD"),
        ("MI300A", "gfx942", "AMD"),
        ("AMD Radeon PRO W6600", "gfx1032", "AMD"),
        ("sm_90a", "sm_90", "NVIDIA"),
        ("gfx90a:sramecc+:xnack-", "gfx90a", "AMD"),
        ("gfx906+sram-ecc", "gfx906", "AMD"),
        ("NVIDIA Z9000", "", "NVIDIA"),
        ("amd", "", "AMD"),
        ("CPU (g++)", "", "CPU"),
        ("", "", ""),
    ],
)
def test_a_name_tells_architecture_and_vendor(name, architecture, vendor):
    target = identify(name)
    assert (target.architecture, target.vendor) == (architecture, vendor)


def test_an_unknown_device_must_suit_either_warp():
    assert {limits.warp_size for limits in identify("Something").limits} == {32, 64}
    assert [limits.warp_size for limits in identify("MI300X").limits] == [64]
    assert [limits.warp_size for limits in identify("cpu:64").limits] == [64]


@pytest.mark.parametrize(
    ("name", "stored", "meant"),
    [
        ("a100", "NVIDIA A100-SXM4-80GB", True),
        ("NVIDIA A100", "NVIDIA A100-SXM4-80GB", False),
        ("A100-PCIE", "NVIDIA A100-SXM4-80GB", False),
        ("RTX 3060", "NVIDIA GeForce RTX 3060 Ti", False),
        ("MI300A", "AMD Instinct MI300A (228 CUs)", True),
        ("AMD Instinct MI300A", "AMD Instinct MI300A (228 CUs)", True),
        ("AMD Instinct MI300A (38 CUs)", "AMD Instinct MI300A (228 CUs)", False),
        ("MI300X", "AMD Instinct MI300A (228 CUs)", False),
    ],
)
def test_only_packaging_and_compute_units_may_be_left_out_of_a_name(name, stored, meant):
    assert bool(meant_by(identify(name), [identify(stored)])) == meant


def test_a_usual_name_means_the_whole_gpu():
    part, whole = (identify(f"AMD Instinct MI300A ({n} CUs)") for n in (38, 228))
    assert meant_by(identify("MI300A"), [part, whole]) == {whole}
