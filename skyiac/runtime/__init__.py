"""The agent: scheduler, store and supervisor. Standard library only, one zipapp, Python 3.8 and later."""
