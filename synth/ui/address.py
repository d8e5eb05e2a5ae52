"""The page's address. Its query holds the view, the open dataset, and that view's filters and fields."""

from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import parse_qs, urlencode


@dataclass(frozen=True)
class Address:
    values: dict[str, list[str]]

    @classmethod
    def parse(cls, query: str) -> Self:
        return cls(parse_qs(query.removeprefix("?"), keep_blank_values=True))

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def __getitem__(self, key: str) -> str:
        return self.values.get(key, [""])[-1]

    def all(self, key: str) -> list[str]:
        return [*dict.fromkeys(filter(None, self.values.get(key, [])))]

    def link(self, **changes: Any) -> str:
        """This address with other values, and at its first page. None takes a key away.

        The page is `p`, since Gradio reads `page` for itself.
        """
        return link(**self.values | {"p": None} | changes)


def link(**values: Any) -> str:
    return f"?{urlencode({key: value for key, value in values.items() if value is not None}, doseq=True)}"
