"""The session, step, plan and measurement loops, without Ray."""
