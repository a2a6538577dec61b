"""The SIP transport, built on the baresip program that is installed on the system."""
