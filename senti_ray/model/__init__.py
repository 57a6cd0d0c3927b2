"""The model folder, and prediction from text."""
