"""The numerical tools that every kind of trace uses."""
