"""Pulumi resources that several targets share."""
