"""What a model keeps of each token, and the pages that a prompt fills."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cache:
    model: str  # its name, for people
    dtype: str
    layers: int
    heads: int  # of keys and values. MLA's latent counts as one, which every rank holds
    token_bytes: int  # of one head in one layer, keys and values together
    window_layers: int = 0  # those of `layers` that keep only the last `window` tokens
    window: int = 0
    attention: str = ""  # its kind and sizes, for people
    notes: list[str] = field(default_factory=list)  # what the config.json did not say outright

    def pages(self, tokens: int, page_tokens: int) -> list[list[int]]:
        """Groups of layers: how many there are, and the pages of each."""
        whole = -(-tokens // page_tokens)
        # A window seldom begins where a page does.
        windowed = min(whole, -(-self.window // page_tokens) + 1)
        groups = ([self.layers - self.window_layers, whole], [self.window_layers, windowed])
        return [group for group in groups if group[0]]
