"""A sweep of scale.py that is killed after its fourth result, and so leaves a journal."""

import os
import signal

import autotune


def progress(now):
    if now.done >= 4:
        os.kill(os.getpid(), signal.SIGKILL)


autotune.tune("scale.py", cache="interrupted", jobs=1, progress=progress)
