"""Arguments in, rendering out."""
