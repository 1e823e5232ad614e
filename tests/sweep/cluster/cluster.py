"""A Ray cluster of two nodes with a core each, to which one folder is invisible.

It prints its address, and runs until its standard input ends. NODES and GPUS_A_NODE in the
environment give it other sizes.
"""

import os
import subprocess
import sys

from tests import loopback

if __name__ == "__main__":
    loopback.check_inside()
    hidden, temporary = sys.argv[1:]
    subprocess.run(["mount", "-t", "tmpfs", "none", hidden], check=True)

    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    Node.start_api_server = lambda *_, **__: None  # It would look for cloud metadata services.
    os.environ["RAY_TMPDIR"] = temporary
    size = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "include_dashboard": False}
    size["num_gpus"] = int(os.environ.get("GPUS_A_NODE", 0))
    cluster = Cluster()
    try:
        for _ in range(int(os.environ.get("NODES", 2))):
            cluster.add_node(**size)
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()
