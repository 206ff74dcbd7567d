"""What a grant allows: its terms, and whether a campaign or an action is inside them."""
