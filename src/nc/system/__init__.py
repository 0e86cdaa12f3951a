"""The public API: a system, its `system.toml` and its loaded models."""
