"""The networks that have no 8-bit form, compiled for a CPU with the reference's precision."""
