"""The lowered network as one Triton kernel."""
