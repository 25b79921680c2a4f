"""The Pulumi engine: finding it, running it, and reading its events and state.

No other package knows its command line, files or messages, and this one knows nothing of tasks or targets.
"""
