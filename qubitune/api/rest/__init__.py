"""The REST interface. A route only translates: the rules are in the engine and the gates."""
