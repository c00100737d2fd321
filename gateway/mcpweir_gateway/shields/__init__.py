"""The shields of the policy, around each request that goes to a server."""
