"""The config's section on the records of ended jobs."""

from skyiac.compiler.model.base import Model
from skyiac.compiler.model.scopes import project_key
from skyiac.compiler.model.values import Gib


class RecordsConfig(Model):
    """How much is kept of the jobs of deleted clusters."""

    retention_days: int = project_key("Days for which a deleted cluster's jobs and logs are kept.", 90, ge=1)
    max_size: Gib = project_key("The most that all records may take. The oldest logs go first.", 10)
    max_log_size: Gib = project_key("The most that is saved of one cluster's logs, before compression.", 1)
