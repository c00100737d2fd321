"""`--emit-policy`: from what a campaign has proved and learned, to a policy with shields."""
