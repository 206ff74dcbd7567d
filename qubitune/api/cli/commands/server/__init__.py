"""The commands that start a server, and steer its campaigns and rights."""
