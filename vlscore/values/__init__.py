"""Amounts and dates, as documents print them."""
