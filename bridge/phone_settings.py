"""The settings for phone calls."""

from pydantic_settings import BaseSettings


class PhoneSettings(BaseSettings):
    pass
