"""What happens in a session, as it is recorded and reported."""
