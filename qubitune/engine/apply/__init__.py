"""Writing commits to a lab's parameter files."""
