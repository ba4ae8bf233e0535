"""The mathematics of the operators that work on whole matrices: what they take, and what their factors must satisfy."""
