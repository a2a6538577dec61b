"""Call transports: each one dials a remote party and provides a `Connection`."""
