"""What is the right answer? The tape of eager's primitive operators, replayed in float64."""
