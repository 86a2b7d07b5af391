"""The subcommands that have no module beside the API, and what they share."""
