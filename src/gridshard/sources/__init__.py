"""Reading files as a Series: float32 (time, member, channel, y, x) in physical units, whatever the format."""
