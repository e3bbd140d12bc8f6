"""What a channel's numbers are, and so how they may be averaged, added and converted."""
