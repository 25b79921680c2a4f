"""How `slurm-exec` tells the client its own failures from those of the command."""

GREETING = b"\0skyiac slurm\0"
"""Precedes a message with an `error`, or an empty one. The command's own output follows that."""
FAILED = 254
LOST = "skyiac: the connection to the node was lost"
"""The last line of stderr, with the exit code `FAILED`."""
