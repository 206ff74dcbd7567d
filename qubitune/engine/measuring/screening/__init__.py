"""Recognises data that a driver should not have returned, before any task sees it."""
