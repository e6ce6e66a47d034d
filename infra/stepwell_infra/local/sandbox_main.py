"""The local sandbox's process, which reads one request from stdin and replies on stdout."""

import json
import resource
import signal
import sys

from stepwell_functions.sandbox import handler

MEMORY_BYTES = 2**30
ORPHAN_SECONDS = 60  # The process ends itself after this long, in case the host has died.

if __name__ == "__main__":
    signal.alarm(ORPHAN_SECONDS)
    if sys.platform == "linux":  # macOS does not enforce it.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    json.dump(handler(json.load(sys.stdin)), sys.stdout)
