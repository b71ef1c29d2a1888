"""Agents on speech-to-speech models, which hear and speak for themselves."""
