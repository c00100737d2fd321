"""Who a client is: added by the operator, self-registered, or described by a document."""
