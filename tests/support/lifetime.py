"""Doing to local clusters what clouds do, and seeing what became of them."""

import shutil

from tests.support.processes import freeze_under, kill, processes_under
from tests.support.waiting import eventually


def nodes_of(skyiac, cluster):
    return sorted(skyiac.home.glob(f"nodes/{cluster}-*"))


def lose(node):
    """With its disk, and no warning. Whoever sees its agent die must find the disk gone, or would start it again."""
    frozen = freeze_under(node)
    wreck = node.rename(node.parent.with_name(f"lost-{node.name}"))
    kill(frozen)
    shutil.rmtree(wreck)


def await_autostop(skyiac, cluster):
    nodes = nodes_of(skyiac, cluster)
    assert nodes
    eventually(lambda: all((node / "agent/halted").exists() and not processes_under(node) for node in nodes), 120)


def await_report(skyiac, cluster, text):
    eventually(lambda: any(text in mark.read_text() for mark in skyiac.home.glob(f"marks/{cluster}-*")))


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []
