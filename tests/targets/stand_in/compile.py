from skyiac.compiler.plan import Cost, Frozen, Location, Offer, Placement
from skyiac.compiler.targets import LoweredVolume, Target
from tests.targets.stand_in.config import FilesystemConfig, LambdaConfig


class Layout(Frozen):
    settings: dict


class Lambda(Target):
    def offers(self, request):
        placement = Placement(cloud="lambda", region=request.resources.region)
        return [Offer(placement=placement, cost=Cost(hourly=request.facts["hourly"]))]

    def lower(self, request, placement, diagnostics):
        return Layout(settings=dict(request.config.section(LambdaConfig)))

    def lower_volume(self, request, diagnostics):
        layout = Layout(settings=dict(request.spec.config.view(FilesystemConfig)))
        return LoweredVolume(Location(cloud="lambda"), Cost(), False, layout)


TARGET = Lambda()
