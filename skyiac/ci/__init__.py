"""The review loop of a pull request: a preview and a comment, and after the merge the plan that was read."""
