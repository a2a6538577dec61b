"""Kamailio as a SIP trunk in front of an agent. Its only user is alice."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.peers.command import wait_until
from tests.peers.sipp import find_free_port, is_bound

_CONFIG_PATH = Path(__file__).with_suffix(".cfg")
_LOOPBACK_HOST = "127.0.0.1"


@dataclass(frozen=True)
class Trunk:
    """A running Kamailio process."""

    #: "host:port".
    address: str
    log_path: Path

    def read_log(self):
        """Returns the log so far, which has a line for each registration and authenticated request."""
        return self.log_path.read_text()


@contextmanager
def run_kamailio(directory, agent_uri, password, *, must_register=False, host=_LOOPBACK_HOST):
    """Yields a `Trunk` that relays to `agent_uri`. A non-loopback `host` enables its NAT handling."""
    port = find_free_port()
    trunk = Trunk(f"{host}:{port}", directory / "kamailio.log")
    program = shutil.which("kamailio", path=f"{os.environ['PATH']}:/usr/sbin")
    arguments = ["-f", _CONFIG_PATH, "-DD", "-E", "-Y", directory, "-w", directory]
    arguments += ["-l", f"udp:{trunk.address}"]
    if must_register:
        arguments += ["-A", "MUST_REGISTER"]
    if host != _LOOPBACK_HOST:
        arguments += ["-A", "CALLER_BEHIND_NAT"]
    with trunk.log_path.open("w") as log_file:
        process = subprocess.Popen(
            [program, *arguments],
            env={"TRUNK_PASSWORD": password, "AGENT_URI": agent_uri},
            stdout=log_file,
            stderr=log_file,
            process_group=0,
        )
    try:
        wait_until(lambda: is_bound(port) or process.poll() is not None)
        assert process.poll() is None, trunk.read_log()
        yield trunk
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
