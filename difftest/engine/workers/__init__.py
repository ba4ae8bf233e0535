"""The processes that run cases, and the requests that they answer."""
