"""Workers, batching, scheduling, the reducer and the store."""
