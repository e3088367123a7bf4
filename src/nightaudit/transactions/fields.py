"""Field definitions, from which column mapping, settings keys, schemas, storage and reports derive."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nightaudit.errors import UsageError
from nightaudit.parsing.column_names import normalize_name
from nightaudit.settings import Settings


@dataclass(frozen=True)
class Field:
    name: str
    type: Literal["time", "number", "text", "id", "verdict"]
    """An id is text that is invalid if a spreadsheet has rounded it."""
    name_patterns: tuple[str, ...] = ()
    """Patterns for `normalize_name(column)`. The first that matches is used, and must match one column."""
    is_content: bool = False
    """Whether the field is in the stored content hash, which detects corrections and depends on order."""
    is_stored: bool = True
    """Whether the field is a column of the stored history."""

    @property
    def is_text(self) -> bool:
        return self.type in ("text", "id")

    @property
    def display_name(self) -> str:
        """The name used in messages and headings."""
        return self.name.removesuffix("_id").replace("_", " ")

    def matches_column(self, column: str) -> bool:
        return any(re.fullmatch(pattern, normalize_name(column)) for pattern in self.name_patterns)


def _index_by_name(*fields: Field) -> dict[str, Field]:
    return {field.name: field for field in fields}


_TRANSACTION = "(?:transaction|trans|tran|txn|trx|tx)"
# A bare "id" or "reference" is not matched, because such columns often repeat or restart in each file.
_ID = (f"{_TRANSACTION}id", f"{_TRANSACTION}(?:num|identifier|uuid)|fitid")
_IS_FRAUD = f"isfraud(?:ulent)?|{_TRANSACTION}?fraud(?:ulent|flag|label)?"
_TIMESTAMP = (
    f"{_TRANSACTION}?(?:timestamp|datetime|dateandtime|date)|{_TRANSACTION}dt|transdatetranstime"
    "|dateof(?:transaction|purchase)|purchasedate|datum|fecha|data|dato|transaktionsdatum",
    "(?:invoice)?(?:payment|paid|pay)date|date(?:paid|ofpayment)|buchung(?:stag|sdatum)?|boekingsdatum"
    "|date(?:de|d)?operation|fecha(?:de)?operacion|created(?:at|date)?|(?:started|authori[sz]ation)date",
    "(?:post|posted|posting|booking|completed|entry|effective)date|dateposted|postedat|unixtime",
    "valuedate|wertstellung|invoicedate|settlementdate",
    "data(?:di|da|do)?(?:operac[jaz]\\w+|operazione|transa[ck]\\w+|movimento|lancamento)|transa[ck]tiedatum"
    "|fecha(?:de)?(?:transaccion|movimiento)|datede(?:la)?transaction|(?:beleg|umsatz|kauf)(?:datum|tag)"
    "|datum(?:transakce|provedeni)|islemtarihi|датаоперации|交易(?:日期|时间)|(?:利用|取引)日",
    "datacontabile|dataksiegowania|datecomptable|fechacontable|bokforings(?:dag|datum)|bo[gk]f[oø]rt(?:dato)?"
    "|kirjauspaiva|createdon|creationdate|datumzauctovani|tarih|дата|日付|日期",
    f"{_TRANSACTION}?time",
)
_AMOUNT = (
    f"{_TRANSACTION}?(?:amount|amt)|{_TRANSACTION}value|betrag|bedrag|montant|importe|importo|belopp",
    "(?:billing|billed|payment|paid|net|gross|total|invoice)(?:gross|net)?(?:amount|amt|value)"
    "|amount(?:paid|net|gross|value|excl?(?:uding)?vat)|umsatz",
    "value|valor|total|gross",
    "net",
    "kwota(?:operacji|transakcji)?|bel[oø][bp]|summa|suma|castka|objem|osszeg|tutar|maara|monto|montante|сумма(?:операции)?|金[额額]",
    "brutt?o?|lordo",
    "orig(?:inal)?(?:gross|net)?(?:amount|amt)",
)
_DEBIT = "debits?(?:amount|amt)?|withdrawals?(?:amount|amt)?|(?:paid|money)out|outflow|soll"
_CREDIT = "credits?(?:amount|amt)?|deposits?(?:amount|amt)?|(?:paid|money)in|inflow|haben"
_ATTEMPT_FLAG = "(?:is|was)?(?:declined|failed|rejected|voided|cancell?ed)"
_PENDING_FLAG = "(?:is)?pending"
_SUCCESS_FLAG = "(?:is|was)?(?:success(?:ful)?|succeeded|authori[sz]ed)"
_DECLINE_REASON = "(?:declined?|failure)(?:reason|message)"
DIRECTION_LEGEND_PATTERN = "ba|da|tj"
"""Names of direction columns that list their two codes, debit first. The codes apply only in that column."""
_DIRECTION = (
    "(?:debit|deb|dr|d)(?:or)?(?:[ck]redit|cred|cr|[ckh])(?:ind(?:icator)?|flag|code|type|mark)?|afbij|bijaf|sh|inout"
    "|(?:credit|cdt|cr|c)(?:or)?(?:debit|dbt|dr|db|d)(?:ind(?:icator)?|flag|code)?|sollhaben(?:kennzeichen|kz)?",
    f"{_TRANSACTION}?direction|richtung|sens|sign|segno|signo|vorzeichen|{DIRECTION_LEGEND_PATTERN}",
)
_STATUS = (
    f"(?:{_TRANSACTION}|payment|auth(?:ori[sz]ation)?)(?:status|state|result|response|outcome)",
    "status|statut|estado|stato|situacao|stav|durum|статус|(?:交易)?状态",
    "state|etat|result|outcome|ergebnis|resultado|esito|info",
    f"{_ATTEMPT_FLAG}|{_PENDING_FLAG}",
    _SUCCESS_FLAG,
    _DECLINE_REASON,
)
_CURRENCY = (
    r"\w*(?:cur(?:r|rency)?|ccy)(?:code)?|wahrung|waehrung|devise|moneda|divisa|moeda|valuta|munt|waluta"
)
_CONVERTED = (
    "(?:converted|billing|billed|cardholder(?:billing)?|(?:home|base|account|reporting)(?:currency|ccy)?)"
    "(?:gross)?(?:amount|amt)"
    "|amount(?:converted|billed|in(?:home|base|account|billing|card)currency)|abrechnungsbetrag"
    "|(?:[a-z]{3})?(?:equivalent|gegenwert|contr[ao]valore?|contrevaleur|tegenwaarde)"
)
_ZONE = f"{_TRANSACTION}?(?:timezone|tz)|utcoffset|zeitzone|tijdzone|fuseauhoraire|zonahoraria|fusoh?orario"
_ACCOUNT = (
    "accountid",
    "(?:credit)?card(?:number|num|no|id)|cc(?:num|number)|pan",
    "(?:account|acct)(?:number|num|no)|acctid",
    "(?:customer|cust|client|user)id",
    "card|account|user",
    "cardholder(?:name)?|cardmember|customer|nameorig",
)
_COUNTERPARTY = (
    "counterpartyid",
    "(?:merchant|terminal|vendor|supplier|payee)id|merch(?:ant)?(?:num|number)",
    "(?:merchant|vendor|supplier|payee|counterparty|beneficiary)(?:name)?|namedest",
    f"{_TRANSACTION}description",
    "description",
    "narrative|narration",
)
_TYPE = ("type", f"{_TRANSACTION}type", "category", "mcc(?:code)?", "merchantcategory(?:code)?")

FIELDS = _index_by_name(
    Field("transaction_id", "id", _ID),
    Field("timestamp", "time", _TIMESTAMP, is_content=True),
    Field("amount", "number", _AMOUNT, is_content=True),
    Field("debit", "number", (_DEBIT,), is_stored=False),
    Field("credit", "number", (_CREDIT,), is_stored=False),
    Field("account_id", "id", _ACCOUNT, is_content=True),
    Field("counterparty_id", "id", _COUNTERPARTY, is_content=True),
    Field("type", "text", _TYPE, is_content=True),
    Field("direction", "text", _DIRECTION, is_stored=False),
    Field("status", "text", _STATUS),
    Field("currency", "text", (_CURRENCY,)),
    Field("converted_amount", "number", (_CONVERTED,), is_stored=False),
    Field("converted_currency", "text", is_stored=False),
    Field("timezone", "text", (_ZONE,), is_stored=False),
    Field("is_fraud", "verdict", (_IS_FRAUD,), is_stored=False),
)
LABEL_FIELDS = _index_by_name(
    Field("alert_key", "text", ("alertkey",)),
    Field("transaction_id", "id", (*_ID, f"{_TRANSACTION}(?:number|no|ref|reference)?", "paymentid", "id")),
    Field("is_fraud", "verdict", (_IS_FRAUD, "verdict|label|class|target")),
    Field("known_at", "time", ("knownat", "(?:reported|labell?ed|confirmed|reviewed)(?:at|on|date)")),
    Field("source", "text", ("source",)),
)

STORED_FIELDS = [field for field in FIELDS.values() if field.is_stored]
TEXT_FIELD_NAMES = [field.name for field in STORED_FIELDS if field.is_text]
CONTENT_FIELD_NAMES = [field.name for field in STORED_FIELDS if field.is_content]
DETAIL_FIELDS = [
    field
    for field in STORED_FIELDS
    if field.name not in ("transaction_id", "timestamp", "amount", "account_id", "status", "currency")
]
"""The fields that reports list after a payment's account, timestamp and amount."""

WALL_CLOCK_COLUMN = "clock"
"""The timestamps of a file with its time zones ignored. Generated ids are derived from these."""
ROW_HASH_COLUMN = "written"
"""A hash of the row's raw cells. Rows stored in workspace format 1 have none."""

TIME_OF_DAY_PATTERN = f"{_TRANSACTION}?time(?:ofday)?|uhrzeit|tijd|heure|hora"

# Spreadsheets localize TRUE and FALSE.
FRAUD_PATTERN = (
    r"(?i)^(?:1(?:[.,]0+)?|y|yes|t|true|x|fraud|fraudulent|confirmed fraud|chargeback"
    r"|j|ja|wahr|waar|oui|vrai|s[ií]|verdadero|vero)[.!]?$"
)
LEGITIMATE_PATTERN = (
    r"(?i)^(?:0(?:[.,]0+)?|n|no|false|legit|legitimate|genuine|ok|no[nt]?[ _-]?(?:a )?fraud"
    r"|false[ _-]?(?:positive|alarm)|cleared|nein|falsch|nee|onwaar|non|faux|falso)[.!]?$"
)
UNDECIDED_PATTERN = r"(?i)^(?:|-|\?+|#?n/?a|nan|null|none|unknown|unsure|pending|open|tbd)$"

FLAG_COLUMNS = {
    _ATTEMPT_FLAG: (FRAUD_PATTERN, "declined"),
    _PENDING_FLAG: (FRAUD_PATTERN, "pending"),
    _SUCCESS_FLAG: (LEGITIMATE_PATTERN, "failed"),
    _DECLINE_REASON: (r"\pL{5}", "declined"),
    "(?:is)?refund(?:flag)?|credit(?:flag|ind(?:icator)?)": (FRAUD_PATTERN, "credit"),
    "debit(?:flag|ind(?:icator)?)": (LEGITIMATE_PATTERN, "credit"),
}
"""Maps the name pattern of a flag column to a cell pattern and the status or direction that a match implies.

Here `FRAUD_PATTERN` stands for any true value, and `LEGITIMATE_PATTERN` for any false value.
"""


def check_field_names(settings: Settings, path: Path) -> Settings:
    """Return `settings`, or raise `UsageError` if they name an unknown field. `path` is the settings file.

    `Settings` cannot validate field names itself, because it imports no pipeline.
    """
    sources = {
        f"transactions.sources.{name}": source for name, source in settings.transactions.sources.items()
    }
    problems = describe_unknown_fields("labels.columns.", settings.labels.columns, LABEL_FIELDS)
    for table, source in {"transactions": settings.transactions, **sources}.items():
        problems += describe_unknown_fields(f"{table}.columns.", source.columns, FIELDS)
        problems += describe_unknown_fields(f"{table}.required: ", source.required, TEXT_FIELD_NAMES)
    if problems:
        raise UsageError("\n  ".join([f"{path} has invalid settings:", *problems]))
    return settings


def describe_unknown_fields(prefix: str, names: Iterable[str], valid_names: Collection[str]) -> list[str]:
    """Return an error message, starting with `prefix`, for each of `names` that is not in `valid_names`."""
    return [
        f"{prefix}{name}: unknown field. Use one of {', '.join(valid_names)}"
        for name in names
        if name not in valid_names
    ]
