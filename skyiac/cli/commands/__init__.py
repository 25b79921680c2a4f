"""One module for each group of commands. Each imports what it runs inside the command, to keep start-up quick."""
