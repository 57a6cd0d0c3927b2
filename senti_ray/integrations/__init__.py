"""Clients of MLflow and Hugging Face. They exchange files and plain values, never a model."""
