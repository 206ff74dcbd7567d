"""What the software itself costs a computer, in time and in memory."""
