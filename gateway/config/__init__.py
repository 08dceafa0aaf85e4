"""The config file: reading it, applying it and writing it. The management API shares its serializers."""

from gateway.config.apply import apply_config, apply_file
from gateway.config.errors import ConfigError
from gateway.config.export import export_config

__all__ = ["ConfigError", "apply_config", "apply_file", "export_config"]
