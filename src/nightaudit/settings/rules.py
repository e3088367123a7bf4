"""Settings of audit rules, which flag payments regardless of their score."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from nightaudit.settings.section import Section

Weekday = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]

EXAMPLES = """\
## Rules flag payments regardless of their score. Remove the # from an example's lines to use it, and try
## it first with `nightaudit backtest`. Any rule can be narrowed with min_amount, max_amount, weekdays,
## matches and unless. The last two search a field or a column for a regular expression.

#[[rules]]
#name = "Paid twice"
#test = "duplicate"
#within_days = 7
#min_amount = 100

#[[rules]]
#name = "Split to stay under 500"
#test = "split"
#limit = 500
#unless = { counterparty_id = "(?i)hotel|rail" }

#[[rules]]
#name = "Large first payment"
#test = "new_counterparty"
#min_amount = 1000

#[[rules]]
#name = "Bars at the weekend"
#weekdays = ["Sat", "Sun"]
#matches = { counterparty_id = '(?i)\\b(bar|pub|inn)\\b' }"""

_TESTS_BY_KEY = {
    "limit": ("split",),
    "across_accounts": ("duplicate",),
    "within_days": ("duplicate", "split"),
}


class Rule(Section):
    name: str = Field(min_length=1, max_length=80)
    test: Literal["duplicate", "split", "new_counterparty"] | None = None
    limit: float | None = Field(default=None, gt=0, le=1e14)
    across_accounts: bool = False
    within_days: int = Field(default=0, ge=0, le=366)
    min_amount: float | None = None
    max_amount: float | None = None
    weekdays: list[Weekday] | None = Field(default=None, min_length=1)
    matches: dict[str, str] = {}
    unless: dict[str, str] = {}

    @property
    def columns(self) -> list[str]:
        return [*self.matches, *self.unless]

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if "|" in name or not name.strip():
            raise ValueError("must not be blank or contain |, which separates rule names in reports")
        return name.strip()

    @field_validator("matches", "unless")
    @classmethod
    def _validate_patterns(cls, patterns: dict[str, str]) -> dict[str, str]:
        """Compile each pattern with Arrow, whose RE2 engine supports only linear-time constructs."""
        import pyarrow as pa
        import pyarrow.compute as pc

        for pattern in patterns.values():
            try:
                pc.match_substring_regex(pa.array([""]), pattern)
            except pa.ArrowInvalid as error:
                cause = str(error).removeprefix("Invalid regular expression: ")
                raise ValueError(
                    f'"{pattern}" is not a regular expression ({cause}). Escape a literal bracket or other '
                    "metacharacter with \\; look-arounds and back-references are not supported"
                ) from None
        return patterns

    @model_validator(mode="after")
    def _validate_key_combination(self) -> Self:
        for key, tests in _TESTS_BY_KEY.items():
            if getattr(self, key) and self.test not in tests:
                raise ValueError(f"{key} needs test = " + " or ".join(f'"{test}"' for test in tests))
        if self.test == "split" and not self.limit:
            raise ValueError('test = "split" needs a limit, as in limit = 500')
        if self.min_amount is not None and self.max_amount is not None and self.min_amount > self.max_amount:
            raise ValueError(f"min_amount is above max_amount: {self.min_amount} > {self.max_amount}")
        return self
