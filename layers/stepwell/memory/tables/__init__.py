"""Reads CSV files and Excel workbooks, for knowledge, attachments, batches and eval cases."""
