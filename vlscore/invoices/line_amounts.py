"""Whether a line's quantity times its unit price explains its amount.

A line may also have a discount, a tax or a price for 100 that no field of its own gives. Those
are assumed only where one misread digit would not explain the amount as well.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

CENT = Decimal("0.01")
HIGHEST_TAX_RATE = Decimal("0.3")
_HIGHEST_DISCOUNT = Decimal("0.8")  # 90% or 99% off is what a lost decimal mark looks like
_RATE_STEP = Decimal("0.005")  # rates of tax and discount are whole or half percents
_MOST_OFF = Decimal("0.015")  # a rounded price, as a share of the true one
_PRICE_BASES = (100, 1000)


class Line(NamedTuple):
    """A line's numbers without their signs, since a refund's may stand on either side."""

    quantity: Decimal
    price: Decimal
    amount: Decimal
    rounding: Decimal  # the most by which the amount may have been rounded
    discount: Decimal = Decimal()  # a sum, a sum for each unit, or a percentage
    tax_rate: Decimal = Decimal()

    @property
    def product(self) -> Decimal:
        return self.quantity * self.price

    def fits(self, factor: Decimal = Decimal(1)) -> bool:
        """Whether the amount is the product times `factor`. The price too may have been rounded."""
        last_place = min(CENT, Decimal(1).scaleb(int(self.price.normalize().as_tuple().exponent)))
        slack = self.rounding + self.quantity * factor * min(last_place / 2, self.price * _MOST_OFF)
        return abs(self.product * factor - self.amount) < slack

    def fits_with_its_terms(self) -> bool:
        """Whether the amount is the product, with or without the line's own discount and tax."""
        with_tax = 1 + self.tax_rate / 100
        shares = [Decimal(), self.discount / 100]
        if self.product:  # an e-invoice's surcharge is a discount below zero
            shares += [sign * self.discount / self.product for sign in (1, -1)]
            shares.append(self.discount / self.price)
        factors = Decimal(1), with_tax, 1 / with_tax
        return any(self.fits((1 - off) * tax) for off in shares for tax in factors if off <= 1)

    def has_hidden_term(self, is_taxed: bool) -> bool:
        """Whether a price for 100, a discount or a tax of its own explains the amount."""
        if not self.product:
            return False
        bases = [base for base in _PRICE_BASES if self.quantity * 10 >= base]
        if not self.amount or any(self.fits(1 / Decimal(base)) for base in bases):
            return True
        slack = self.rounding + self.amount / 500  # the true price may be a rounded one too
        if any(abs(other.product - self.amount) <= slack for other in self._misreadings()):
            return False
        gap = self.product - self.amount
        # A round sum off, unless that is just another quantity at the full price.
        is_round = is_whole(gap if gap < 10 else gap / 5)
        if 0 < gap <= self.amount and is_round and not is_whole(self.amount / self.price):
            return True
        if 0 < gap <= self.product * _HIGHEST_DISCOUNT and is_round_rate(
            gap, self.product, self.rounding
        ):
            return True
        net = min(self.product, self.amount)
        is_like_tax = is_taxed and abs(gap) <= net * HIGHEST_TAX_RATE
        return is_like_tax and is_round_rate(abs(gap), net, self.rounding)

    def _misreadings(self) -> Iterator["Line"]:
        yield from (self._replace(quantity=other) for other in _one_digit_off(self.quantity, 0))
        yield from (self._replace(price=other) for other in _one_digit_off(self.price, 2))


def is_whole(number: Decimal) -> bool:
    return number == number.to_integral_value()


def is_round_rate(part: Decimal, base: Decimal, rounding: Decimal) -> bool:
    """Whether `part` is a whole or half percentage of `base`."""
    rate = (part / base / _RATE_STEP).to_integral_value() * _RATE_STEP if base else 0
    return bool(rate) and abs(base * rate - part) <= rounding


def _one_digit_off(number: Decimal, least_decimals: int) -> Iterator[Decimal]:
    """The numbers of which `number` is a copy with one digit changed."""
    decimals = max(least_decimals, -int(number.normalize().as_tuple().exponent))
    text = f"{number:.{decimals}f}"
    for place, character in enumerate(text[:20]):
        for digit in "0123456789" if character.isdigit() else "":
            if (
                not (other := text[:place] + digit + text[place + 1 :]).startswith("0")
                or number < 10
            ):
                yield Decimal(other)
