"""A static KV cache with a tree mask, for the runtimes that want fixed shapes."""
