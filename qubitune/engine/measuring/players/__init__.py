"""What plays the device's jobs: a driver in real time, or a simulator on its virtual clock."""
