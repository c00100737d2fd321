"""The grants, as extensions of authlib."""
