"""The `refgame` command."""
