"""Looks at many families, or at a user's own model. They inform, and no release depends on them."""
