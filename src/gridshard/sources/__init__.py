"""Files to a Series: float32 (time, member, channel, y, x) in physical units. Format quirks end here."""
