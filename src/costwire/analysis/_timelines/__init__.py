"""The order of events in time: what each waited for, and where it is drawn."""
