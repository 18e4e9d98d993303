"""What most analyses use: the choice of ops, their time totals, and units."""
