"""The FLOPs and bytes of ops, and the rates at which devices can compute and move them."""
