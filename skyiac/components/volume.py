"""`Volume`, for a user's own Pulumi program."""

from collections.abc import Mapping
from pathlib import Path

import pulumi

from skyiac.components.planned import PlannedVolume
from skyiac.components.program import label_for, log, without_traceback
from skyiac.errors import SkyiacError
from skyiac.loader.planning import plan_volume
from skyiac.loader.tasks import load, load_data


class Volume(PlannedVolume):
    """Storage that outlives clusters, from a volume file or from the keys that one would have.

    Its data is retained when it leaves the program or the stack is destroyed. To have it deleted then, first apply it
    with `allow_loss`, or with `ResourceOptions(retain_on_delete=False)`.
    """

    volume_name: str
    """The name by which tasks mount it. By default the stack's name and `resource_name`, as in `dev-scratch`."""

    def __init__(
        self,
        resource_name: str,
        *,
        file: Path | str | None = None,
        name: str | None = None,
        type: str | None = None,
        infra: str | None = None,
        size: str | None = None,
        use_existing: bool | None = None,
        labels: Mapping[str, str] | None = None,
        config: Mapping[str, object] | None = None,
        allow_loss: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        keys = {"name": name, "type": type, "infra": infra, "size": size, "use_existing": use_existing}
        given = {key: value for key, value in {**keys, "labels": labels, "config": config}.items() if value is not None}
        with without_traceback():
            if file is not None and given:
                raise SkyiacError("usage", f"give Volume a file, or {', '.join(given)}, but not both")
            loaded = (
                load(file) if file is not None else load_data({"name": f"{pulumi.get_stack()}-{resource_name}"} | given)
            )
            if loaded.volume is None:
                raise SkyiacError("not-a-volume", f"{file or resource_name} is no volume", "give it a `type`")
            compiled = plan_volume(loaded, loaded.volume)
        log(compiled.diagnostics)
        self.volume_name = compiled.plan.name
        retain = not allow_loss and (opts is None or opts.retain_on_delete is not False)
        super().__init__(
            resource_name, compiled.plan, label_for(resource_name), retain=retain, in_program=True, opts=opts
        )
