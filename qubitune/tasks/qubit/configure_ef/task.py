"""Adds a channel for the 1-2 transition to the qubit's configuration."""

from qubitune.model.task_spec import EF_CONFIGURATION
from qubitune.tasks.qubit.configure.task import configuring

TASK = configuring("ConfigureEF", EF_CONFIGURATION)
