"""Agents that answer with a chat model."""
