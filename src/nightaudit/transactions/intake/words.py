"""What the words in a file say of a row: which way its money went, and whether it moved at all."""

import re
from collections.abc import Collection, Iterable, Mapping
from string import digits

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import factorize_cells
from nightaudit.parsing.column_names import fold_name, split_name_words

# All are written as `folded` leaves them: in lower case, without accents, spaces or punctuation.
MONEY_BACK = (
    "refunds?|creditnote|creditmemo|received|gutschrift|(?:ruck)?erstattung|terugbetaling|devolucion"
    "|reembolso|rimborso|remboursement|zwrot|возврат|reversal|estorno|rec[ei]bid[oa]|incasare"
)
DIRECTIONS = {
    "debit": "[dsχ-]|dr|db|dbt|deb|dbit|debe(?:t|tas|ts)?|debit(?:[oes]|os|ed)?|soll|af"
    "|out(?:going|flow|bound)?|moneyout|withdrawals?|exp(?:enses?)?|purchases?|sale|charges?|sent|spent"
    "|ausgang|ausgaben?|belastung|lastschrift|uit|uitgaven?|afschrijving|cargos?|gastos?|egresos?|retiros?"
    "|compra|saidas?|despesas?|dare|addebit[oi]|uscit[ae]|sorties?|depenses?|achat|uttag|ut|udgift|hævet"
    "|veloitus|meno|wn|obciazeni[ae]|wydatek|vydaj|odchozi|borc|gider|terheles|χρεωση|дебет|расход"
    "|u[dt]betal(?:n?ing)|decaissements?|auszahlung|retrait|plata|enviad[oa]|otot?|isplat[ae]|kimeno|wypłat[ay]|prelievo"
    "|wychodzac.|ausgehende?|uitgaande?|sortante?|списание|витрати|.{0,2}(?:支出|出金|支払).{0,3}|借",
    "credit": "[chkπ+]|cr|kr|crd|cre|cred|crdt|[ck]redit(?:[oes]|[ao]s|ed)?|kreedit|haben|bij"
    "|in(?:coming|flow|bound|come)?|moneyin|deposit(?:o?s)?|receipts|return|eingang|einnahmen?"
    f"|{MONEY_BACK}|ontvangst|bijschrijving|haber|abonos?|ingresos?|entradas?|receitas?|avere|accredit[oi]"
    "|entrat[ae]|entrees?|recettes?|insattning|inn|innskudd|indtægt|indsat|hyvitys|tulo|ma|uznani[ae]"
    "|wpływ|prijem|prichozi|alacak|gelir|jovairas|πιστωση|кредит|приход|зачисление|пополнение"
    "|in[dn]?betal(?:n?ing)|einzahlung|versement|panot?|uplat[ae]|bejovo|wpłat[ay]"
    "|przychodzac.|eingehende?|inkomende?|entrante?|.{0,2}(?:收入|入金|預り).{0,3}|贷",
}

# Alone, these say nothing: a payment may pay off a card, and a "cobro" may be a charge on it.
_PAYMENT = (
    "payments?|pagos?|pagament(?:os?|i)|paiements?|reglements?|zahlung(?:en)?|betaling(?:en)?|betalning"
    "|maksu|platba|płatnosc|odeme|оплата|платеж"
)
_COLLECTION = "cobros?|cobranzas?|incass[oi]|encaissements?|recebimentos?|receipt|collections?|tahsilat"

_DONE = (
    "complet.*|succe.*|authori[sz]ed|accepted|processed|executed|abgeschlossen|erfolgreich|ausgefuhrt"
    "|voltooid|geslaagd|uitgevoerd|(?:termin|effectu|execut|accept|abouti)e{0,2}|reussie?|exitos[oa]"
    "|concluid[oa]|(?:realiz|autoriz|efetu|acept)ad[oa]|(?:esegui|riusci|autorizza)t[oa]|genomford|utført"
    "|gennemført|zakonczon.|zrealizowan.|provedeno|dokonceno|выполнен.?|verwerkt|verarbeitet|traitee?"
    "|finali[sz]\\w+|proces+ad[oa]|ολοκληρ\\w+"
)
_BOOKED = (
    "posted|book(?:ed)?|settled|cleared|gebucht|abgerechnet|geboekt|comptabilisee?|contabiliz+a[dt][oa]"
    "|bokford|bo[gk]ført|zaksiegowan.|zauctovano"
)
_NOT = "(?:not(?:yet)?|un|(?:noch)?nicht|non?|nao|niet|ej|ikke|nie|ne|не)"
STATUSES = {
    "attempt": ".*(?:declin|fail|denied|reject|refus|revert|reversed|cancel|(?<!a)void|expired|abandon"
    "|abort|blocked|timed?out|notapproved|donothono|insufficient|abgelehnt|fehlgeschlagen|storn[aieo]"
    "|abgebrochen|zuruckgewiesen|ruckgangig|geweigerd|mislukt|afgewezen|teruggedraaid|annul|echou|echec"
    "|rejet|renvoye|rechazad|denegad|fallid|anulad|recusad|rejeitad|negad|falh|rifiutat|fallit|negat[oa]"
    "|respin[ts]|nekad|avvis|afvist|avsl[aå]|avbru|misslyck|mislyk|hylat|peruut|epaonn|odrzuc|anulow"
    "|cofniet|nieudan|zamitnut|zrusen|elutasit|sikertelen|reddedil|basarisiz|iptal|отклон|отмен|отказ"
    f"|ошибк|απορρι|ακυρω|αποτυχ|关闭|失败|失敗).*|error|rjct|returned|incomplete"
    f"|requirespaymentmethod|{_NOT}(?:{_DONE})",
    # A payment that only waits for its review has been made.
    "pending": "(?!.*(?:review|approv|receipt|submi))(?:pending.*|.*pending)"
    f"|awaiting(?:settlement|clearing)|processing|inprogress|pdng|onhold|scheduled|{_NOT}(?:{_BOOKED})"
    "|.*vorgemerkt|ausstehend|inbearbeitung|inbehandeling|inafwachting|gereserveerd|enattente|encours"
    "|pendiente|enproceso|pendente|emprocessamento|inattesa|insospeso|reserved|reserv(?:er[ae]t|ert|iert)"
    "|vantande|venter|afventer|oczekujac.|blokada|ceka.*|blokace|(?:kate)?varaus|fuggoben|beklemede"
    "|inasteptare|вобработке|处理中",
    "completed": f"{_DONE}|{_BOOKED}|approved|paid|captured|done|ok|.*(?:refunded|settle|gebucht)|disputed"
    "|reconciled|bezahlt|genehmigt|betaald|(?:valid|pay)ee?|(?:apro[bv]|pag|liquid)ad[oa]|pago"
    "|approvat[oa]|basarili|tamamlandi|sikeres|teljesult|toteutunut|успешно|.*成功|godkand"
    "|god?kjent|godkendt|goedgekeurd|approuvee?|hyvaksytty|zatwierdzon.|schvaleno|onaylandi",
}
BALANCE = (
    "balan(?:ce|s|ta)|sald[oi]|solde|kontostand|guthaben|bakiye|zustatek|zostatok|egyenleg|likutis"
    "|atlikums|остаток|余额|残高|bal$"
)
"""In the name of a column."""

# Where "credit" is a kind of card or of transfer.
_NO_DIRECTION = r"[ck]redit.*(?:card|[ck]art|transfer)|(?:car[dt]|tarjeta|visa|master).*[ck]redit"


def meaning(word: str, vocabulary: Mapping[str, str], own: Mapping[str, str]) -> str:
    """The key in `vocabulary` that a cell stands for, or "". `own` words come first, the last of them first.

    A direction such as "ACH Credit" or "Purchase Return" means what its last known word does, but a
    "Deposit Reversal" takes a credit back.
    """
    whole = simplified(word)
    kinds = [own[each] for each in [*own][::-1] if simplified(each) == whole and own[each] in vocabulary]
    # A code may stand before its word, as in "00 - Approved".
    kinds += known([whole.lstrip(digits)], vocabulary)
    if not kinds and vocabulary is DIRECTIONS and not re.search(_NO_DIRECTION, whole):
        kinds = known(re.findall(r"\w{4,}", split_name_words(word[:100]))[::-1], vocabulary)
        if whole.endswith("reversal") and kinds[1:2] == ["credit"]:
            return "debit"
    return kinds[0] if kinds else ""


def by_contrast(words: Iterable[str], collects: bool = False) -> dict[str, str]:
    """The sides that a column's words give each other, as in Pago and Cobro, or Payment and Deposit.

    A source `collects` if its earlier files have set collections against payments.
    """
    words = list(words)
    paid, collected = (_among(words, kind) for kind in (_PAYMENT, _COLLECTION))
    sides = set(known([simplified(word) for word in words if len(word) > 2], DIRECTIONS))
    if collects or (paid and collected) or (paid and sides == {"credit"}):
        return dict.fromkeys(paid, "debit") | dict.fromkeys(collected, "credit")
    return {}


def may_repay(words: Collection[str]) -> str:
    """Payment, if the other words are like Purchase and Refund. It is more spending, or pays off a card."""
    words = [word for word in words if not _among([word], f"{MONEY_BACK}|return")]
    paid = _among(words, _PAYMENT)
    sides = known([simplified(word) for word in words], DIRECTIONS)
    return paid[0] if len(words) == 2 and paid and sides == ["debit"] else ""


def _among(words: Iterable[str], pattern: str) -> list[str]:
    return [word for word in words if re.fullmatch(pattern, simplified(word))]


def known(words: list[str], vocabulary: Mapping[str, str]) -> list[str]:
    return [kind for word in words for kind in vocabulary if re.fullmatch(vocabulary[kind], word)]


def meanings(
    cells: pd.Series, vocabulary: Mapping[str, str], own: Mapping[str, str]
) -> dict[str, np.ndarray]:
    """For each key in `vocabulary`, the cells that stand for it."""
    words, places = factorize_cells(cells)
    found = np.array([meaning(word, vocabulary, own) for word in words], dtype=str)
    return {kind: (found == kind)[places] for kind in vocabulary}


def simplified(word: str) -> str:
    return fold_name(word[:100]).replace("\u0131", "i") or word.strip().replace("\u2212", "-")
