"""The public names. ``__init__.py`` reads this file, and imports each on first use."""

from . import icon as icon
from .deploy.best import best as best
from .deploy.launch.kernel import kernel as kernel
from .errors import AutotuneError as AutotuneError
from .frontends.catalog import load_problem as load_problem
from .frontends.catalog import problems as problems
from .frontends.kernel_tuner.run_kernel import run_kernel as run_kernel
from .frontends.kernel_tuner.tune_kernel import tune_kernel as tune_kernel
from .frontends.tune import tune as tune
from .landscape.study import analyze as analyze
from .measure.worker import list_devices as list_devices
from .problem.arguments import InPlace as InPlace
from .problem.arguments import Input as Input
from .problem.arguments import Output as Output
from .problem.arguments import Scalar as Scalar
from .problem.arguments import Scratch as Scratch
from .problem.case import Case as Case
from .problem.case import Dimension as Dimension
from .problem.definition import Problem as Problem
from .problem.launch import Launch as Launch
from .problem.signature import Call as Call
from .problem.signature import Form as Form
from .problem.signature import Signature as Signature
from .problem.tensor_map import TensorMap as TensorMap
from .report.figures import plot as plot
from .report.paper import table as table
from .results.load import load as load
from .results.table import Results as Results
from .search.replay import replay as replay
from .search.standings import compare_strategies as compare_strategies
from .sweep.outcome import Sweep as Sweep

__version__: str
