"""The transport for Twilio Media Streams."""
