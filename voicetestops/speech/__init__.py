"""Speech recognition, speech synthesis and their models. The engines require the `voice` extra."""
