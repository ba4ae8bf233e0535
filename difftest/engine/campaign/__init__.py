"""A campaign: its settings, its loop, and how its time is shared."""
