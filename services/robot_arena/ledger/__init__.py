"""The worker that keeps the credit ledger."""
