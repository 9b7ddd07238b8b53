"""A RabbitMQ node of one's own, on free loopback ports, for tests and trials."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from overmind.broker.rabbit import RabbitTransport
from overmind.models.errors import ServiceError

_START_SECONDS = 90


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def find_rabbitmq() -> tuple[Path, Path] | None:
    """The server's script and Erlang's folder: under `$OVERMIND_RABBITMQ` if set, or else conda's or Debian's."""
    named = os.environ.get("OVERMIND_RABBITMQ")
    for prefix in [Path(named)] if named else [Path(sys.prefix), Path(sys.prefix, "tools"), Path("/usr")]:
        for folder in ("sbin", "bin"):
            if (script := prefix / "lib/rabbitmq" / folder / "rabbitmq-server").exists():
                return script, prefix / "bin"
    return None


class PrivateBroker:
    """`settings` are more lines for rabbitmq.conf. Its data stays in `folder` across restarts."""

    def __init__(self, folder: Path, settings: Sequence[str] = (), login: str = "guest:guest@{}/%2F") -> None:
        if (found := find_rabbitmq()) is None:
            raise ServiceError("RabbitMQ is not installed. Install it, or set OVERMIND_RABBITMQ to its prefix.")
        self._script, self._erlang = found
        self.port, self._distribution_port, self._epmd_port = free_ports(3)
        self.url = "amqp://" + login.format(f"127.0.0.1:{self.port}")
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "rabbitmq.conf").write_text("\n".join([f"listeners.tcp.1 = 127.0.0.1:{self.port}", *settings, ""]))
        for name, text in (("advanced.config", "[]."), ("enabled_plugins", "[]."), ("env.conf", "")):
            (folder / name).write_text(text)

    def __enter__(self) -> Self:
        # Left to Erlang, epmd would become a daemon that outlives the node.
        self._epmd = self._spawn(self._erlang / "epmd", "-address", "127.0.0.1", "-port", str(self._epmd_port))
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._epmd.terminate()
        self._epmd.wait()

    def start(self) -> None:
        self._node, give_up_at = self._spawn(self._script), time.monotonic() + _START_SECONDS
        while True:
            try:
                return RabbitTransport(self.url).close()
            except ServiceError:
                if self._node.poll() is not None or time.monotonic() > give_up_at:
                    log = (self.folder / "output.log").read_text(errors="replace")[-2000:]
                    raise ServiceError(f"RabbitMQ did not start:\n{log}") from None
                time.sleep(0.2)

    def kill(self) -> None:
        self._node.kill()
        self._node.wait()

    @property
    def environment(self) -> dict[str, str]:
        """With it, `rabbitmqctl` reaches this node."""
        folder = self.folder
        return {
            "PATH": f"{self._script.parent}:{self._erlang}:/usr/bin:/bin",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "RABBITMQ_NODENAME": f"n{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "enabled_plugins"),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "env.conf"),
            "RABBITMQ_SCHEDULER_BIND_TYPE": "u",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._epmd_port),
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RUNNING_UNDER_SYSTEMD": "true",  # the script then becomes the server, so its process id is the node's
        }

    def _spawn(self, *words: Path | str) -> subprocess.Popen[bytes]:
        with (self.folder / "output.log").open("ab") as log:
            return subprocess.Popen(
                words,
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
