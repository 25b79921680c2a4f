"""Chromium, in a network that has only loopback."""

import ctypes
import os
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_CLONE_NEWNET = 0x40000000


@contextmanager
def only_loopback():
    """For this thread, and all that it starts."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as outside:
        assert libc.unshare(_CLONE_NEWNET) == 0, f"this rig needs root: {os.strerror(ctypes.get_errno())}"
        try:
            ip = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
            subprocess.run([ip, "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(outside.fileno(), 0) == 0


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "there is no chromium on PATH: run tests/rig/dashboard/install"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--font-render-hinting=none"]
        )
        try:
            yield browser
        finally:
            browser.close()
