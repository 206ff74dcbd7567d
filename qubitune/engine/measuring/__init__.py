"""From an action to its data: the worker, the hardware lock and the device."""
