"""The lowered network in 8-bit integers, compiled for this processor."""
