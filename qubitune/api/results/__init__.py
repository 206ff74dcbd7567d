"""One measurement as a user holds it: its record, readings, figure and refit."""
