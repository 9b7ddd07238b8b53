"""Installs the programs that the tests need and this machine lacks: RabbitMQ, Node and Chromium."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import rattler

from overmind.lab.private_broker import find_rabbitmq


def find_chromium():
    """None leaves it to Playwright, which then uses the one that it has downloaded."""
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


async def install_from_conda_forge(packages):
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, Path(sys.prefix, "tools"), show_progress=False)


def install_chromium():
    if shutil.which("apt-get") and os.geteuid() == 0:
        subprocess.run(["apt-get", "-qq", "update"], check=True)
        words = ["apt-get", "-qq", "install", "--no-install-recommends", "chromium", "fonts-liberation"]
        subprocess.run(words, check=True, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})
    else:
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)


if __name__ == "__main__":
    if find_rabbitmq() is None or shutil.which("npm") is None:
        asyncio.run(install_from_conda_forge(["rabbitmq-server", "nodejs"]))
    if find_chromium() is None:
        install_chromium()
