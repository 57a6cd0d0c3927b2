"""What each command prints on stdout."""
