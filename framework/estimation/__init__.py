"""Off-policy evaluation: the return of a policy, from recorded episodes alone."""
