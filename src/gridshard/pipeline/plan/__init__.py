"""Planning: turning a target's settings and the headers of its files into jobs."""
