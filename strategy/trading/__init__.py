"""From targets to orders, from orders to fills, and from fills to an account."""
