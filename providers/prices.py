"""What a model costs: the operator's figures, over those that genai-prices ships. Nothing is fetched."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from providers.wire.events import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

Rates = tuple[float | None, float | None, float | None, float | None]  # input, output, cache read, cache write
_LISTED_NAMES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


def listing(price_provider: str | None, model: str) -> "ModelInfo | None":
    if price_provider is None:
        return None
    from genai_prices.data_snapshot import get_snapshot  # slow to import, and local servers never need it

    snapshot = get_snapshot()
    # Not `find_provider_model`, which would remember every model name that a client ever sent.
    provider = snapshot.find_provider(None, price_provider, None)
    return provider.find_model(model.lower(), all_providers=snapshot.providers)


@dataclass(frozen=True)
class Price:
    """A model's rates, in USD per million tokens."""

    own: Rates
    listed: "ModelInfo | None"

    @classmethod
    def of(cls, own: Rates, listed: "ModelInfo | None") -> "Price | None":
        """The price from the operator's rates and the listed ones, or None if it is unknown."""
        if own[0] is not None and own[1] is not None:
            return cls(own, None)  # list cache rates would not match the operator's own input rate
        return cls(own, listed) if listed else None

    def cost(self, usage: Usage) -> float:
        fresh, output, read, written = self._rates(usage.all_input)
        fresh = fresh or 0.0
        return (
            (usage.input or 0) * fresh
            + usage.all_output * (output or 0.0)
            + (usage.cache_read or 0) * (fresh if read is None else read)
            + (usage.cache_write or 0) * (fresh if written is None else written)
        ) / 1e6

    def _rates(self, input_tokens: int) -> tuple[float | None, ...]:
        if self.listed is None:
            return self.own
        prices = vars(self.listed.get_prices(datetime.now(UTC)))  # some depend on the date or the time of day
        return tuple(
            _at_tier(prices.get(name), input_tokens) if own is None else own
            for own, name in zip(self.own, _LISTED_NAMES, strict=True)
        )


def _at_tier(price: Any, input_tokens: int) -> float | None:
    if tiers := getattr(price, "tiers", None):
        price = next((tier.price for tier in reversed(tiers) if input_tokens > tier.start), price.base)
    return None if price is None else float(getattr(price, "base", price))
