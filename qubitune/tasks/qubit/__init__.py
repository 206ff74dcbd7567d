"""The tasks on one qubit, each a folder with its `task.md`."""
