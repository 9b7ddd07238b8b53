"""What a host's environment decides."""

import os
import socket
from pathlib import Path

import platformdirs


def home() -> Path:
    return Path(os.environ.get("OVERMIND_HOME") or platformdirs.user_data_dir("overmind"))


def profile_path() -> Path:
    return home() / "profile.json"


def host_name() -> str:
    return (os.environ.get("OVERMIND_HOST_NAME") or socket.gethostname())[:255]
