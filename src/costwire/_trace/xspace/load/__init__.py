"""Reading the events of an `XSpace` into a trace's table. Start at `loader`."""
