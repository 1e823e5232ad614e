"""The problem of scale.py without its reference."""

from dataclasses import replace
from pathlib import Path

from autotune import load_problem

problem = replace(load_problem(Path(__file__).with_name("scale.py")), reference=None)
