"""Adds a channel for the 1-2 transition to the qubit's configuration."""

from qubitune.tasks.qubit.configure.task import configuring

EF_CONFIGURATION = "ef"

TASK = configuring("ConfigureEF", EF_CONFIGURATION)
