"""Gathers the compiler's inputs: files, config layers, policy code, digests, and what is discovered."""
