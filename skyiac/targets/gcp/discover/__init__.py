"""What Google Cloud offers, and what the account may do there."""
