"""Backends build agents. The core knows none of them."""
