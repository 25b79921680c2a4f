"""`schema`."""

from enum import Enum
from typing import Annotated

import typer

from skyiac.cli.output import print_json


class Subject(str, Enum):
    TASK = "task"
    VOLUME = "volume"
    CONFIG = "config"
    PLAN = "plan"
    SAVED_PLAN = "saved-plan"


def schema(subject: Annotated[Subject, typer.Argument(help="The format to describe.")] = Subject.TASK) -> None:
    """Print a JSON Schema, for an editor's completion or for a policy."""
    from skyiac.compiler.schemas import file_schema
    from skyiac.deploy.saved_plan import plan_schema, saved_plan_schema

    of_plans = {Subject.PLAN: plan_schema, Subject.SAVED_PLAN: saved_plan_schema}
    print_json(of_plans[subject]() if subject in of_plans else file_schema(subject.value))
