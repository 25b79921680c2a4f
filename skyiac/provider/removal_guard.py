"""The last resource of a cluster in a user's own program, and so the first to be deleted. Only a destroy may do that.

Pulumi's `protect` would refuse `pulumi destroy` too, and leave the cluster of a script that ends with one billing.
"""

import os
from collections.abc import Sequence

import psutil
from pydantic import BaseModel

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs, Resource

_UPDATES, _DESTROYS = ("up", "update", "watch"), ("destroy", "down", "dn")


class RemovalGuardInputs(BaseModel):
    cluster: str
    allow_loss: bool = False


class RemovalGuard(Resource[RemovalGuardInputs, Outputs]):
    inputs = RemovalGuardInputs
    outputs = Outputs

    def create(self, inputs: RemovalGuardInputs) -> Outputs:
        return Outputs()

    def read(self, inputs: RemovalGuardInputs, outputs: Outputs) -> Outputs:
        return outputs

    def delete(self, inputs: RemovalGuardInputs, outputs: Outputs | None) -> None:
        # The protocol does not tell a plugin which operation it serves, but its parent is the engine.
        if not inputs.allow_loss and is_update(psutil.Process(os.getppid()).cmdline()):
            message = (
                f"the program no longer has the cluster {inputs.cluster}, and to delete it loses data or running work"
            )
            hint = "put it back, apply it with `allowLoss` (`allow_loss`) set, and then take it out"
            raise SkyiacError("would-lose-data", message, hint)


def is_update(argv: Sequence[str]) -> bool:
    return next((word for word in argv[1:] if word in (*_UPDATES, *_DESTROYS)), None) in _UPDATES
