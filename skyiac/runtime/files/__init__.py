"""The node's side of file sync and `cp`. The client uses the same code to speak to it, and to receive."""
