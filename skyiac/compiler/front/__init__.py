"""The front end, which turns text into a `Task` and reports a diagnostic for every problem."""
