"""Small git repositories for tests."""

import os
import subprocess


def git(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    command = ["git", *author, *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).strip()


def commit(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    git(root, "init", "--quiet")
    git(root, "add", "--", *files)
    git(root, "commit", "--quiet", "--message", "Change")
    return git(root, "rev-parse", "HEAD")
