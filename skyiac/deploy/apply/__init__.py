"""All that changes or deletes a stack."""
