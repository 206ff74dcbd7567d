"""A watch as a standing order on a server."""
