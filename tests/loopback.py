"""Running a command in a network namespace that has loopback and nothing else.

Every test and benchmark that starts Ray does so in here, where it can reach no other machine.
"""

import fcntl
import functools
import os
import socket
import struct
import subprocess
import sys

_SET_FLAGS, _UP = 0x8914, 1
_AS_ROOT = [] if os.geteuid() == 0 else ["--map-root-user"]


def isolated(*command, own_mounts=False):
    """Each step replaces the last, so the command keeps the process id."""
    namespaces = ["--net", *["--mount"] * own_mounts]
    return ["unshare", *_AS_ROOT, *namespaces, sys.executable, "-P", __file__, *map(str, command)]


def beside(pid, *command):
    """A command in the network namespace of an isolated process."""
    assert os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net")  # noqa: PTH115
    user = ["--user", "--preserve-credentials"] if _AS_ROOT else []
    return ["nsenter", f"--target={pid}", "--net", *user, *map(str, command)]


@functools.cache
def why_not():
    """None where such a namespace can be made."""
    try:
        answer = subprocess.run(isolated("true", own_mounts=True), capture_output=True, text=True)
    except OSError as error:
        return f"no network namespace can be made here: {error}"
    return f"no network namespace can be made here: {answer.stderr}" if answer.returncode else None


def check_inside():
    if not is_inside():
        sys.exit("This runs only in a network namespace that has loopback alone.")


def is_inside():
    """Some kernels give every namespace idle tunnel devices, so routes are what counts."""
    with open("/proc/net/route") as table:  # noqa: PTH123
        routed = {line.split()[0] for line in list(table)[1:]}
    return os.environ.get("ONLY_LOOPBACK") == "1" and routed <= {"lo"}


if __name__ == "__main__":
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    os.environ["ONLY_LOOPBACK"] = "1"
    check_inside()
    os.execvp(sys.argv[1], sys.argv[1:])
