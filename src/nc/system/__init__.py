"""The public API: a system, its `system.toml`, its loaded models and its decoders."""
