"""Migrations, the writer and the ledger."""
