"""Text to token ids, and word vectors."""
