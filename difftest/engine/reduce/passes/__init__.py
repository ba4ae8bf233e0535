"""The reducer's passes. Each is a function that proposes simpler candidates to a `Reducer`."""
