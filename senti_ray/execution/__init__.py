"""How a function is mapped over shards or run on workers: in this process, or on Ray."""
