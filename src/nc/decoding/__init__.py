"""From segments to their translations: options, each model's job, and the decoder."""
