"""What the commands do with files, kept apart from their flags so that --help stays instant."""
