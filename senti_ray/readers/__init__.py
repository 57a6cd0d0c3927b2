"""Input files and tables, read as numbered shards of Arrow rows."""
