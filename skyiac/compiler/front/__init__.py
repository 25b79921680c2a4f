"""The front end: text to `Task`, with a diagnostic for every problem on the way."""
