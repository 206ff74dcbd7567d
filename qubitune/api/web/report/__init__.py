"""One campaign as a single HTML file."""
