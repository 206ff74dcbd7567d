"""Pure rules: authorisation, budget, candidate gates and commits."""
