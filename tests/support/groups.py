"""Compiles the members of a job group, as `up` does."""

from skyiac.compiler import groups
from skyiac.compiler.group_placement import place_together


def compile_group(loaded, compile_cluster, kept=None):
    """By task. `compile_cluster` takes a member and the name of its cluster."""
    members = list(groups.split(loaded, loaded.name))

    def compile_member(member):
        return compile_cluster(member, f"{loaded.name}.{member.tasks[0].name}")

    is_connected = loaded.group.is_connected
    compiled = place_together(members, compile_member, kept) if is_connected else map(compile_member, members)
    return dict(zip(loaded.group.tasks, compiled, strict=True))
