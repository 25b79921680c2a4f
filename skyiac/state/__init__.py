"""Where stacks are kept, what each holds, whose it is, and its locks."""
