"""The messages and the service of zooparity.v1, generated from its .proto files."""
