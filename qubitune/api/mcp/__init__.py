"""Tools for an AI agent, over the Model Context Protocol."""
