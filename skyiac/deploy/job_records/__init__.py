"""The records and logs of jobs, which outlive their clusters."""
