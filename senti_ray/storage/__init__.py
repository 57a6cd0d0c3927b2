"""Paths and URIs, listings, and whole-or-nothing writes."""
