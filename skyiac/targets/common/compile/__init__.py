"""Placement and lowering that several targets share. Pure, like the compiler."""
