"""Tells the transactions of a file from its subtotals, balances, notes and repeated headers."""

from dataclasses import replace

import numpy as np

from nightaudit.parsing.cells import factorize_cells, is_blank, match_pattern
from nightaudit.parsing.currencies import CURRENCY_CODES
from nightaudit.transactions.intake.carried import CARRIED, is_carried
from nightaudit.transactions.intake.mapping import FieldReader
from nightaudit.transactions.intake.words import STATUSES, meanings

_TOTAL = (
    r"(?i)\b(?:(?:sub|grand)?[ -]?tota(?:ls?|al|le|ux)|sum|(?:zwischen|gesamt)?summe|gesamt|\w*saldo|solde"
    r"|kontostand|balance|(?:carried|brought) forward)\b"
)
_BALANCE = (
    r"s ?a ?l ?d ?o|[a-zöõ]+-?saldo|saldovortrag|solde|sold \w+al|balan(?:ce|s)|kontostand|z[uů]statek"
    "|zostatok|egyenleg|bakiye|likutis|atlikums|остаток|turnovers?|k[aä]ive|apyvarta|apgroz[iī]jums|obroty"
    "|obrat|обороты?|(?:anfangs|end|schluss)bestand"
)
# Not "new": that is a shop.
_WHICH = (
    "open(?:ing)?|clos(?:ing|e)|start(?:ing)?|begin(?:ning)?|end(?:ing)?|ini[tcz]iale?|finale?|previous"
    "|available|current|ledger|daily|statement|account|period|day|month|brought|carried|forward"
    "|[bc]/?f(?:wd)?|total|d[eé]bit(?:s|eur)?|cr[eé]dit(?:s|eur)?|deposits|withdrawals|payments"
    r"|m[ou]+v[ei]ment\w+|ums[aä]tze|belastungen|gutschriften|alter|neuer|vorig|nieuw|ancien|nouveau"
    r"|pr[eé]c[eé]dent|ouverture|cl[oô]ture|anterior|actual|atual|apertura|cierre|d[ií]a|dispon[ií][bv]\w+"
    r"|contab\w+|(?:in|ut|ud)n?g[aå]ende|primo|ultimo|pocz[aą]tkowe|ko[nń]cowe|po[cč][aá]te[cč]n[ií]"
    "|kone[cč]n[yý]|nyit[oó]|z[aá]r[oó]|prad[zž]iai|pabaigai|s[aā]kuma|beigu|входящий|исходящий|for|as of"
    "|as at|am|vom|per|au|devreden|last"
)
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_FILLER = rf"{_WHICH}|on|at|of|from|the|d[aeou]?[ls]?|al|{_MONTHS}|{CURRENCY_CODES}"
_GAP = r"[\d\s\pZ[:punct:]€£]"
_SUMMED = (
    f"sub ?-?total|(?:total|summe|summa) (?:des? )?(?:{_WHICH})|(?:brought|carried) (?:forward|over)"
    "|carry ?-?over|(?:saldo|seiten)(?:ü|ue)bertrag|suma y sigue|suma anterior|[aà] reporter|a transportar"
    "|report [aà] nouveau|a riportare|z przeniesienia|do przeniesienia|(?:[前次翌][月頁期年日])?繰越"
    f"|(?:{CARRIED}) (?:(?:von|vom|aus|auf|dem|der) )*(?:vor(?:monat|jahr|tag)|(?:vor|folge)?seite|blatt)"
)
_ONLY_BALANCE = rf"(?i)^\W*(?:(?:{_WHICH}){_GAP}+)*(?:{_BALANCE}|{_SUMMED})(?:{_GAP}+(?:{_FILLER}))*{_GAP}*$"
_ONLY_CARRIED = rf"(?i)^\W*(?:{CARRIED}){_GAP}*$"
_BARE = r"(?i)^(?:saldo|solde|(?:final )?balance)$"
"""Beside a name, this is the last payment of an invoice."""
# "New Balance" and "Total Wine" are shops.
_PAYEE_IS_TOTAL = (
    rf"(?i)^\W*(?:sub[ -]?total|{_TOTAL.removeprefix('(?i)')}(?:\W*$| (?:for|of)\b|\W+\d))|total\W*$"
    f"|{_ONLY_BALANCE}"
)
_CODED = ("status", "currency", "account_id")
"""Fields that a balance row may fill like any other."""
_LIKE_A_DATE = r"\d[-/. ]\w+[-/. ]\d|\d{5}"


def is_record(reader: FieldReader, undated: np.ndarray) -> np.ndarray:
    """A payment that only lacks its date or its amount is a record, and will be quarantined."""
    no_amount = np.all([~match_pattern(cells, r"\d") for cells in reader.amount_columns()], axis=0)
    doubtful = undated | no_amount
    if doubtful.any():
        table = replace(
            reader.table, cells=reader.table.cells[doubtful], is_ragged=reader.table.is_ragged[doubtful]
        )
        doubtful[doubtful] = _is_filler(replace(reader, table=table), undated[doubtful], no_amount[doubtful])
    return ~doubtful & ~_is_dated_balance(reader, ~doubtful)


def is_pending(reader: FieldReader, undated: np.ndarray) -> np.ndarray:
    """By its status, by the word that stands in place of its date, or as a memo beside debits and credits."""
    pending = np.zeros(len(undated), dtype=bool)
    if "direction" in reader.columns:
        pending |= match_pattern(reader.words("direction"), "(?i)^memo$")
    if "status" in reader.columns:
        statuses = meanings(reader.words("status"), STATUSES, reader.own_words)
        pending = (pending & ~statuses["attempt"]) | statuses["pending"]
    if undated.any():
        words = reader.written("timestamp")[undated].str.replace(r"\d", "", regex=True)
        pending[undated] |= meanings(words, STATUSES, {"offen": "pending", **reader.own_words})["pending"]
    return pending & ~reader.table.is_ragged


def _is_dated_balance(reader: FieldReader, payments: np.ndarray) -> np.ndarray:
    """A row whose text is only "Opening balance" or the like, and that pays nobody."""
    payee, cells = reader.written("counterparty_id"), reader.table.cells
    names, places = factorize_cells(payee)
    either = f"{_ONLY_BALANCE}|{_ONLY_CARRIED}"
    found, unpaid = match_pattern(names, either)[places], is_blank(payee)
    if "counterparty_id" not in reader.columns:
        unpaid = is_blank(reader.written("transaction_id"))
    if unpaid.any():
        found[unpaid] = np.any([match_pattern(cells[name][unpaid], either) for name in cells], axis=0)
    if not found.any():
        return found
    coded = {name for field in _CODED for name in reader.columns.get(field, ())}
    balance, bare, carried, texts = (
        sum(match_pattern(cells[name][found], kind) for name in cells if name not in coded)
        for kind in (_ONLY_BALANCE, _BARE, _ONLY_CARRIED, r"\pL{4}")
    )
    named = found.copy()
    named[found] = (balance == 0) & (texts == carried)
    found[found] = (balance > 0) & ((bare == 0) | (texts == bare))
    return found | is_carried(reader, named, payments & ~found)


def _is_filler(reader: FieldReader, undated: np.ndarray, no_amount: np.ndarray) -> np.ndarray:
    columns = [cells for _, cells in reader.table.cells.items()]
    says_total = np.any([match_pattern(cells, _TOTAL) for cells in columns], axis=0)
    payee = reader.written("counterparty_id")
    says_total &= ~match_pattern(payee, _TOTAL) | match_pattern(payee, _PAYEE_IS_TOTAL)
    filled = np.sum([match_pattern(cells, r"[\pL\d]") for cells in columns], axis=0)
    date, identifier = reader.written("timestamp"), reader.written("transaction_id")
    no_date = undated & ~match_pattern(date, _LIKE_A_DATE)
    no_id = is_blank(identifier) | match_pattern(identifier, _TOTAL)
    no_payee = is_blank(payee)

    subtotal = is_blank(date) & no_id & (no_payee | ("transaction_id" in reader.columns))
    total = (undated & match_pattern(date, _TOTAL)) | (
        no_date & says_total & (no_id | reader.table.is_ragged)
    )
    balance = no_id & says_total & np.all([is_blank(cells) for cells in reader.amount_columns()], axis=0)
    note = undated & no_amount & ((filled <= 1) | (no_date & (2 * filled <= len(columns))))
    return subtotal | total | balance | note | reader.repeats_header()
