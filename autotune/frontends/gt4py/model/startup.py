"""The ``sitecustomize`` of a model that is captured: it starts the recorder once GT4Py is there."""

import sys
from importlib import import_module, machinery, util
from pathlib import Path
from typing import Any


class _AfterGT4Py:
    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "gt4py.next":
            return None
        sys.meta_path.remove(self)
        spec: Any = util.find_spec(name)
        load = spec.loader.exec_module

        def load_and_start(module: Any) -> None:
            load(module)
            import_module("_autotune_model.recorder").start()

        spec.loader.exec_module = load_and_start
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterGT4Py())
    _others = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    if (_hidden := machinery.PathFinder.find_spec(__name__, _others)) and _hidden.loader:
        _hidden.loader.exec_module(util.module_from_spec(_hidden))
