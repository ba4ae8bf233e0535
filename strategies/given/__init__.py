"""The public strategies, for a user's own `@given` tests, and what Hypothesis needs in order to draw and print them."""
