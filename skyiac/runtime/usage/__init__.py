"""What jobs use, and which one ends when memory runs out."""
