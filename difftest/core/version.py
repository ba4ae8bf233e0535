"""The version, where every layer may import it."""

VERSION = "0.1.0"
