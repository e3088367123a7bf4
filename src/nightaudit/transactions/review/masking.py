"""Mask the card numbers in a report's tables, keeping different cards distinguishable."""

import base64
import hmac
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Self

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import factorize_cells, match_pattern
from nightaudit.privacy import (
    ISSUED_CARD_PATTERN,
    MIN_CARD_DIGITS,
    CardMasker,
    find_card_digits,
    mask_cards,
    mask_id,
)
from nightaudit.settings.reports import ReportSettings
from nightaudit.storage.ledger import Ledger
from nightaudit.storage.metadata import MASKING_SALT
from nightaudit.transactions.intake.identity import MADE_ID

# These prefilters run in Arrow, so that few cells reach Python. Arrow's \d matches only ASCII digits,
# which is much faster, so other digits have a separate pattern.
_NON_ASCII_DIGIT, _SEPARATOR = r"[^\P{Nd}0-9]", r"[^\dA-Za-z]"
_LONG_NUMBER_PATTERN = rf"\d(?:{_SEPARATOR}*\d){{{MIN_CARD_DIGITS - 1}}}|{_NON_ASCII_DIGIT}"
_DELIMITED_CARD_PATTERN = (
    rf"{_SEPARATOR}(?:{ISSUED_CARD_PATTERN})(?:{_SEPARATOR}|$)|^(?:{ISSUED_CARD_PATTERN}){_SEPARATOR}"
    rf"|(?:^|{_SEPARATOR})\d{{4}}{_SEPARATOR}+\d{{4,6}}{_SEPARATOR}+\d{{4}}|{_NON_ASCII_DIGIT}"
)


@dataclass(frozen=True)
class Masker:
    """Replaces a card number anywhere in a text: 4111 1111 1111 1234 becomes "•••• 1234 #k7f3q2".

    The tag is an HMAC keyed with `salt`, the workspace's secret. An unkeyed hash could be reversed by
    enumerating the few million numbers that share the card's issuer and last four digits.
    """

    salt: bytes = field(repr=False)
    settings: ReportSettings

    @classmethod
    def from_ledger(cls, ledger: Ledger, settings: ReportSettings) -> Self:
        return cls(bytes.fromhex(ledger.get_metadata(MASKING_SALT)), settings)

    def mask_table(self, rows: pd.DataFrame, without: Sequence[str] = ()) -> pd.DataFrame:
        """Mask every text column and every column name of `rows`, and drop the columns in `without`.

        If `rows` has `transaction_id`, it must also have `account_id`.
        """
        table = rows.drop(columns=list(without))
        masked_columns = {
            str(name): self._mask_transaction_ids(rows) if name == "transaction_id" else self(rows[name])
            for name in table.select_dtypes(["str", "string", "object", "category"])
        }
        return table.assign(**masked_columns).set_axis(self(pd.Series(table.columns)), axis=1)

    def __call__(self, texts: pd.Series) -> pd.Series:
        """Return `texts` as strings with their card numbers masked."""
        texts, mask_card = texts.astype("str"), self._create_card_masker()
        unique_texts, codes = factorize_cells(texts)
        candidates = unique_texts[self._needs_masking(unique_texts)]
        if candidates.empty:
            return texts
        unique_texts[candidates.index] = [mask_cards(text, mask_card) for text in candidates.tolist()]
        return unique_texts.take(codes).set_axis(texts.index)

    def _mask_transaction_ids(self, rows: pd.DataFrame) -> pd.Series:
        """Mask only the row's own card and delimited valid cards, so that other ids stay usable in joins."""
        ids, mask_card = rows["transaction_id"].astype("str"), self._create_card_masker()
        has_long_number = self._needs_masking(ids)
        accounts, codes = factorize_cells(rows["account_id"][has_long_number].astype("str"))
        account_cards = [find_card_digits(account) for account in accounts.fillna("").tolist()]
        cards = np.array(account_cards, object)[codes]
        is_candidate = (cards != "") | match_pattern(ids[has_long_number], _DELIMITED_CARD_PATTERN)
        indices, masked_ids = np.flatnonzero(has_long_number)[is_candidate], ids.copy()
        pairs = zip(ids.iloc[indices].tolist(), cards[is_candidate], strict=True)
        masked_ids.iloc[indices] = pd.Index(
            [mask_id(text, card, mask_card) for text, card in pairs], dtype="str"
        )
        return masked_ids

    def _needs_masking(self, texts: pd.Series) -> np.ndarray:
        """Mark the `texts` that may contain a card number. Generated ids are hashes, and never do."""
        has_long_number = match_pattern(texts, _LONG_NUMBER_PATTERN)
        return has_long_number & ~match_pattern(texts, MADE_ID) & self.settings.mask_cards

    def _create_card_masker(self) -> CardMasker:
        @cache
        def mask_card(digits: str) -> str:
            tag = base64.b32encode(hmac.digest(self.salt, digits.encode(), "sha256")[:5])[:6]
            return f"•••• {digits[-4:]} #{tag.decode().lower()}"

        return mask_card
