import json
import signal
import sys
import warnings

import pytest

from autotune.cli.main import main


@pytest.fixture
def run(monkeypatch, capsys):
    """A command in this process. Gives its output, as JSON if it was asked for, and its remarks."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["autotune", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == code, err
        return json.loads(out) if "--json" in arguments else out, err

    return run
