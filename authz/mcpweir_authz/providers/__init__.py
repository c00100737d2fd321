"""Other issuers: the company's identity providers, workload platforms and third parties."""
