"""The operations that change or delete a stack."""
