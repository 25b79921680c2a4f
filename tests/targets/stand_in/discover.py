from skyiac.loader.targets import Discovery


class LambdaDiscovery(Discovery):
    def is_enabled(self, config):
        return True

    def discover(self, config, places):
        return {"hourly": 1.25}

    def labelled(self, config, places):
        return []


DISCOVERY = LambdaDiscovery()
