"""One module a subcommand, or a few that belong together, in folders by the help's headings."""
