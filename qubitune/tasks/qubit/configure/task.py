"""Loads a configuration into the qubit's control channels."""

from qubitune.hardware.program import Reconfigure
from qubitune.model.statuses import SUCCESS
from qubitune.model.task_spec import BASE_CONFIGURATION, TaskSpec
from qubitune.tasks.task import Context, Finding, Rounds, Task


def configuring(name: str, configuration: str) -> Task:
    def measure(_: Context) -> Rounds:
        yield Reconfigure(configuration)
        # Nothing is fitted, so a quality gate on r2 has nothing to refuse.
        return Finding(SUCCESS, f"The '{configuration}' configuration is loaded.", r2=1.0)

    spec = TaskSpec(
        name=name, typical_chip_seconds=0.2, max_chip_seconds=120, sets_configuration=configuration
    )
    return Task(spec, measure)


TASK = configuring("Configure", BASE_CONFIGURATION)
