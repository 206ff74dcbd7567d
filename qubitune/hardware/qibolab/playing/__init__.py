"""From programs to uploads, and from what comes back to readings."""
