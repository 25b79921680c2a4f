"""What tests share: ways to wait, to run skyiac as a user does, and to find the processes that a test started."""
