"""The stores that can hold a ledger."""
