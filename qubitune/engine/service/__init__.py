"""What a long-lived server adds to a host. It knows nothing of HTTP."""
