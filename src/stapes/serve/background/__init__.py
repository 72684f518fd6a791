"""Jobs that outlive their connections: `routes` is their API, `runner` runs them, and `store` keeps them."""
