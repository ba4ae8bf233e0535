"""From cases to real tensors and calls, and from what a call did to an outcome."""
