"""A way into GT4Py's builds: edit the source that DaCe generates, after a model's own options."""

import copy
import dataclasses
import json
import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, Protocol

VERSIONS = "1.2.1 and later releases of 1.2"
_NOTES = "autotune.json"
_editor: ContextVar["Editor | None"] = ContextVar("editor", default=None)


class Editor(Protocol):
    """Edits one program. It is sent to GT4Py's building processes."""

    @property
    def key(self) -> str:
        """Tells its builds from all others in GT4Py's cache."""

    def edit(self, sdfg: Any, host: str, device: str) -> tuple[str, str, Any]:
        """The two sources as they are to be built, and notes in JSON's types."""

    def loaded(self, program: Any, notes: Any) -> None:
        """Called in the model's process, also if the build came from the cache."""


def wrong_version() -> str | None:
    import gt4py

    found = re.match(r"1\.2\.(\d+)", gt4py.__version__)
    if found and int(found[1]) >= 1:
        return None
    return f"GT4Py {gt4py.__version__} is not supported: it takes {VERSIONS}."


def intercept(editor_for: Callable[[str, str | None], Editor | None]) -> None:
    """Ask for an editor whenever a program is compiled.

    The function gets the program's name, and the backend's if that is not DaCe's for GPUs.
    """
    from gt4py.next.otf import compilation_tasks

    original = compilation_tasks.make_compilation_task

    def make_task(backend: Any, *arguments: Any, **options: Any) -> Any:
        task = original(backend, *arguments, **options)
        step = getattr(backend.executor, "compilation", None)
        fits = type(step).__name__ == "DaCeCompiler" and step.device_type.name != "CPU"  # type: ignore[union-attr]
        program = task.construct_compilable(False)
        editor = program and editor_for(str(program.data.id), None if fits else backend.name)
        if not (editor and fits):
            return task
        return dataclasses.replace(task, executor=_Build(backend.executor, editor))

    compilation_tasks.make_compilation_task = make_task


@dataclasses.dataclass(frozen=True)
class _Build:
    workflow: Any
    editor: Editor

    def __call__(self, program: Any) -> "_Built":
        _watch_generation()
        step = copy.copy(self.workflow.compilation)
        # GT4Py names a build's folder after these.
        settings = {**step.dace_config_nondefaults, "autotune": self.editor.key}
        object.__setattr__(step, "dace_config_nondefaults", settings)
        token = _editor.set(self.editor)
        try:
            artifact = dataclasses.replace(self.workflow, compilation=step)(program)
        finally:
            _editor.reset(token)
        files = (folder / _NOTES for folder in artifact.library_path.parents)
        return _Built(
            artifact, self.editor, json.loads(next(filter(Path.exists, files)).read_text())
        )


@dataclasses.dataclass(frozen=True)
class _Built:
    artifact: Any
    editor: Editor
    notes: Any

    def load(self) -> Any:
        program = self.artifact.load()
        self.editor.loaded(program, self.notes)
        return program


@cache
def _watch_generation() -> None:
    from dace.codegen import codegen

    original = codegen.generate_code

    def generate(sdfg: Any, *arguments: Any, **options: Any) -> Any:
        files = original(sdfg, *arguments, **options)
        if editor := _editor.get():
            host = next(file for file in files if file.title == "Frame")
            device = next((file for file in files if file.title == "CUDA"), None)
            notes = None
            if device:
                host.code, device.code, notes = editor.edit(
                    sdfg, host.clean_code, device.clean_code
                )
            Path(sdfg.build_folder, _NOTES).write_text(json.dumps(notes))
        return files

    codegen.generate_code = generate
