"""The node's side of file sync and `cp`. The client uses the same code to send and to receive."""
