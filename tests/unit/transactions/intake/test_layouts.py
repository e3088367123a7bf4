"""Inference of the `spent` amount from the file layouts of banks, card issuers and processors."""

import numpy as np
import pytest

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.file_checks import EmptyFileError
from nightaudit.transactions.intake.columns import BY_NAME


def build_csv(header, *rows):
    """Join `header` and `rows` into CSV text, replacing each `@` with a date."""
    return "\n".join(
        [header, *(row.replace("@", f"2024-05-{13 + index % 15}") for index, row in enumerate(rows)), ""]
    )


# Each value is the header, the rows, and the expected `spent` amounts.
LAYOUTS = {
    "af bij": ("Datum;Af Bij;Bedrag (EUR)", "@;Af;5,00", "@;Bij;2,00", [5, -2]),
    "only bij": ("Datum;Af Bij;Bedrag (EUR)", "@;Bij;5,00", [-5]),
    "soll haben": ("Buchungstag;Umsatz;", "@;5,00;S", "@;2,00;H", [5, -2]),
    "letters in the amount": ("Data;Valor", "@;5,00 D", "@;2,00 C", "@;3,00 D", [5, -2, 3]),
    "iso indicator": ("date,amount,CdtDbtInd", "@,5,DBIT", "@,2,CRDT", [5, -2]),
    "plus and minus": ("date,amount,x", "@,5,-", "@,2,+", [5, -2]),
    "types": ("Date,Amount,Transaction Type", "@,5,debit", "@,2,credit", [5, -2]),
    "more types": ("Date,Amount,Type", "@,5,Purchase", "@,2,Refund", "@,1,Fee", [5, -2, 1]),
    "spanish": ("Fecha;Importe;Tipo", "@;5,00;Cargo", "@;2,00;Abono", [5, -2]),
    "russian": ("Дата;Сумма;Вид", "@;5,00;Расход", "@;2,00;Приход", [5, -2]),
    "only credits marked": ("Date,Amount,", "@,£5.00,", "@,£2.00,CR", "@,£1.00,", [5, -2, 1]),
    "a reversed debit": ("date,amount,D/C", "@,5,D", "@,6,D", "@,-5,D", "@,2,C", [5, 6, -5, -2]),
    "kinds of card": ("date,amount,card6", "@,5,debit", "@,2,credit", [5, 2]),
    "kinds of card beside a brand": ("date,amount,a,b", "@,5,visa,debit", "@,2,visa,credit", [5, 2]),
    "ways to pay": ("date,amount,Type", "@,5,debit", "@,2,credit", "@,2,credit", "@,1,cash", [5, 2, 2, 1]),
    "classes": ("date,amount,x", "@,1,A", "@,2,B", "@,3,C", "@,4,D", [1, 2, 3, 4]),
    "negative": ("date,amount", "@,-5", "@,-6", "@,-7", "@,900", [5, 6, 7, -900]),
    "one refund": ("date,amount", "@,-5", [-5]),
    "signs and words": ("Datum;Betrag;Art", "@;-5;Ausgang", "@;2;Eingang", "@;3;Eingang", [5, -2, -3]),
    "balance": ("date,amount,balance", "@,9,9", "@,-2,7", "@,5,12", "@,-1,11", "@,4,15", [-9, 2, -5, 1, -4]),
    "balance, newest first": ("date,amount,saldo", "@,4,15", "@,-1,11", "@,5,12", "@,-2,7", [-4, 1, -5, 2]),
    "credits with a plus": ("date,amount", "@,+9", "@,-2", "@,+5", "@,-1", [-9, 2, -5, 1]),
    "one reversal": ("date,debit,credit", "@,-5,", "@,-6,", "@,5,", "@,,2", [5, 6, -5, -2]),
    "mostly credits": ("Fecha;Cargo;Abono", "@;5,00;", "@;;6,00", "@;;7,00", [5, -6, -7]),
    "a bare zero among DR": ("date,amount", "@,5.00 DR", "@,0.00", "@,6.00 DR", [5, 0, 6]),
    "only debits marked": ("date,amount", "@,5.00 DR", "@,9.00", "@,8.00", [5, -9, -8]),
    "attempts": ("date,amount,State", "@,5,PAID", "@,6,DECLINED", "@,7,REVERTED", "@,8,PENDING", [5, 0, 0]),
    "french attempts": ("Date;Montant;État", "@;5;Terminé", "@;6;Refusé", "@;8;En attente", [5, 0]),
    "attempts under any name": ("date,amount,x", "@,5,Aprovada", "@,6,Recusada", [5, 0]),
    "a review": ("date,amount,Approval", "@,5,Approved", "@,6,Rejected", "@,7,Pending", [5, 6, 7]),
    "a state is no status": ("date,amount,State", "@,5,CA", "@,6,IN", "@,7,OK", [5, 6, 7]),
    "pending for a date": ("Date,Amount", "Pending,1", "Pending,2", "@,5", [5]),
    "converted": ("date,Amount,Currency,Converted Amount", "@,5,usd,5", "@,900,jpy,6", [5, 6]),
    "billed": ("date,Trans Amt,Billing Amt", "@,5,5", "@,900,6", "@,-900,-6", "@,2,", [5, 6, -6, 2]),
    "restated": ("Datum;Betrag;Währung;Betrag in EUR", "@;5;EUR;5", "@;900;JPY;6", [5, 6]),
    "converted under any name": ("Data;Kwota;Waluta;Kwota obciążenia", "@;5;PLN;5", "@;9;EUR;40", [5, 40]),
    "local": ("date,Amount,Currency,Local amount,Local currency", "@,5,GBP,5,GBP", "@,6,GBP,9,JPY", [5, 6]),
    "the original's currency": ("date,Amount,Original Amount,Currency", "@,5,5,GBP", "@,6,900,JPY", [5, 6]),
    "foreign in brackets": (
        "Date,Amount (EUR),Amount (Foreign Currency),Type Foreign Currency", "@,5,,", "@,6,900,JPY", [5, 6]
    ),
    "a sign and its code": ("date,amount", "@,$5", "@,6 USD", "@,7", [5, 6, 7]),
    "a declined foreign payment": ("date,amount,currency,status", "@,5,EUR,ok", "@,9,JPY,failed", [5, 0]),
    "sale and return": ("Date,Type,Amount", "@,Sale,-5", "@,Payment,500", "@,Return,5", [5, -500, -5]),
    "transfers": ("Date,Amt,Type", *["@,5,Transfer"] * 3, "@,6,Withdrawal", "@,7,Deposit", [5, 5, 5, 6, -7]),
    "words known by the balance": (
        "Date,Amount,Laji,Saldo", "@,9,Tulo,99", "@,2,Meno,97", "@,1,Tulo,98", "@,3,Meno,95", [-9, 2, -1, 3]
    ),
    "two marks": ("Date,Amount,Dr / Cr,Balance,Dr / Cr", "@,5,DR,95,CR", "@,2,CR,97,CR", [5, -2]),
    "sides in euros": ("Date;Débit euros;Crédit euros", "@;5,00;", "@;;2,00", [5, -2]),
    "statuses as types": ("Date,Type,Amount", "@,Authorised,5", "@,Refused,6", [5, 0]),
    "a flag": ("date,amount,is_declined", "@,5,false", "@,6,true", [5, 0]),
    "all foreign": ("Fecha;Importe;Divisa;Importe neto;Moneda", "@;900;JPY;6;EUR", "@;10;USD;9;EUR", [6, 9]),
    "local is own": ("Date,Amount,Currency,Local Amount", "@,900,JPY,5", "@,7,GBP,7", [5, 7]),
    "balances": (
        "Date,Payee,Details,Amount", "@,,Opening balance,900", "@,New Balance,Shoes,5", "@,Total,Fuel,6",
        "@,Acme,Closing balance,7", "@,,Turnover,18", "@,Endsaldo,,882", [5, 6, 7],
    ),
    "unknown names": ("Wann,Wer,Wieviel,Kontostand", "@,Shop,5.00,95.00", "@,Shop,6.00,89.00", [5, 6]),
    "phrases": ("Date,Type,Amount", "@,POS Debit,5", "@,ACH Credit,2", "@,Purchase Return,1", [5, -2, -1]),
    "brands in phrases": ("Date,Type,Amount", "@,Visa Debit,5", "@,Visa Credit,2", [5, 2]),
    "a credit transfer": ("Date,Type,Amount", "@,Direct Debit,5", "@,Credit Transfer,2", [5, 2]),
    "purposes": ("Date,Purpose,Amount", "@,Travel expenses,5", "@,Income tax,2", [5, 2]),
    "credit notes": ("Date,Document Type,Amount", "@,Invoice,5", "@,Credit Note,2", [5, -2]),
    "letters that the name explains": ("Data;D/A;Importo", "@;D;5,00", "@;A;2,00", [5, -2]),
    "a name with both sides": ("Date,Income/Expense,Amount", "@,Exp.,5", "@,Income,2", [5, -2]),
    "a flag for refunds": ("date,amount,is_refund", "@,5,0", "@,2,1", [5, -2]),
    "words in the amount": ("Datum;Bedrag", "@;5,00 Af", "@;2,00 Bij", [5, -2]),
    "two columns that say it": ("Date,Category,Type,Amount", "@,Debit,Debit,5", "@,Credit,Credit,2", [5, -2]),
    "sides beside a balance": ("Date,DR,CR,BAL", "@,5.00,,95.00", "@,,2.00,97.00", [5, -2]),
    "sides in a currency": ("Datum;Gutschrift in CHF;Lastschrift in CHF", "@;;-5.00", "@;2.00;", [5, -2]),
    "one side named": ("Date,Payments,Receipts", "@,5.00,", "@,,2.00", [5, -2]),
    "japanese sides": ("日付,お支払金額,お預り金額", "@,500,", "@,,200", [500, -200]),
    "sides beside their size": ("Date,Amount,Debit,Credit", "@,5,5,", "@,2,,2", [5, -2]),
    "credits beside the amount": ("Date,Amount,Credit", "@,5,", "@,,2", [5, -2]),
    "a refunded part": ("Date,Amount,Refund", "@,5,0", "@,6,2", [5, 6]),
    "two debits and a credit": ("date,amount", "@,-5", "@,-6", "@,20", [5, 6, -20]),
    "no vote": ("Date,Amt,Type,Status", "@,-5,Out,Paid", "@,2,In,Paid", "@,-1,Out,Pending", [5, -2]),
    "gross before net": ("Date,Gross,Fee,Net", "@,5.00,1.00,4.00", [5]),
    "negated statuses": ("date,amount,Status", "@,5,Executed", "@,6,Non eseguito", "@,7,Not booked", [5, 0]),
    "waiting for a review": ("date,amount,Status", "@,5,Approved", "@,6,Pending approval", [5, 6]),
    "a flag for success": ("date,amount,success", "@,5,true", "@,6,false", [5, 0]),
    "reasons": ("date,amount,Decline Reason", "@,5,", "@,6,Stolen card", [5, 0]),
    "only pending marked": ("Date,Amount,", "@,5,", "@,6,Pending", "@,7,", [5, 7]),
    "pending before a date": ("Date,Amount", "PENDING - 05/13/2024,1", "@,5", [5]),
    "the currency is the other sum's": (
        "Date,Currency Amount,Rate,Currency,Amount", "@,5,1,NOK,5", "@,900,0.07,JPY,63", [5, 63]
    ),
    "an equivalent": ("date,amount,currency,GBP Equivalent", "@,5,USD,4", "@,900,JPY,6", [4, 6]),
    "all in one currency": ("Date,Amt,Currency,Posted Amount,Posted Currency", "@,900,JPY,6,GBP", [6]),
    "more balances": (
        "Date;Text;Amount", "@;Ingående balans;900", "@;Ica;5", "@;Počáteční zůstatek;1", "@;Total debits;5",
        "@;Solde créditeur au 31/05/2024;1", "@;Closing Balance GBP;1", "@;Saldo;1", [5],
    ),
    "no balances": (
        "Data;Chi;Causale;Importo", "@;Rossi;Saldo;1", "@;TOTAL 4711;;2", "@;;Balance transfer;3", [1, 2, 3]
    ),
    "a sum in euros": (
        "Data;Importo in valuta;Valuta;Importo in euro", "@;900,00;JPY;6,00", "@;5,00;EUR;5,00", [6, 5]
    ),
    "restated in euros": ("Data;Importo;Valuta;Importo in euro", "@;900,00;JPY;6,00", [6]),
    "codes before statuses": ("date,amount,Response", "@,5,00 - Approved", "@,6,05 - Declined", [5, 0]),
    "swedish statuses": ("Datum;Belopp;Läge", "@;5,00;Godkänd", "@;6,00;Nekad", [5, 0]),
    "paid out and in": ("Datum;Betrag;Art", "@;5,00;Auszahlung", "@;2,00;Einzahlung", [5, -2]),
    "paid and collected": ("Data;Suma;Tip", "@;5,00;Plată", "@;2,00;Încasare", [5, -2]),
    "reversals": ("Date,Type,Amount", "@,Purchase,5", "@,Reversal,2", [5, -2]),
    "still more balances": (
        "Date;Text;Amount", "@;Endbestand;9", "@;Balance\xa0from last statement;9", "@;Rewe;5", [5]
    ),
    "payments against collections": ("Fecha;Importe;Concepto", "@;5,00;Pago", "@;2,00;Cobro", [5, -2]),
    "payments against income": ("Data;Importo;Causale", "@;5,00;Pagamento", "@;2,00;Entrata", [5, -2]),
    "charges against refunds": ("Fecha;Importe;Tipo", "@;5,00;Cobro", "@;2,00;Reembolso", [5, -2]),
    "an unknown word against a credit": ("Datum;Belopp;Typ", "@;5,00;Kortköp", "@;2,00;Insättning", [5, -2]),
    "tickets": ("Date,Type,Amount", "@,Single,5", "@,Return,8", [5, 8]),
    "paid as a status": ("Data;Valor;Status", "@;5,00;Pago", "@;2,00;Estorno", [5, 0]),
    "carried in first": ("Datum;Text;Betrag", "@;Übertrag;900,00", "@;Rewe;5,00", "@;Aldi;6,00", [5, 6]),
    "carried from page to page": (
        "Date;Libellé;Montant", "@;Fnac;5,00", "@;Sncf;6,00", "@;Report;11,00", "@;Fnac;1,00", [5, 6, 1]
    ),
    "carried with what came in": (
        "Datum;Text;Betrag", "@;Übertrag;90", "@;Rewe;5", "@;Aldi;6", "@;Übertrag;101", "@;Rewe;1", [5, 6, 1]
    ),
    "carried as the balance": (
        "Datum;Text;Betrag;Saldo", "@;Rewe;-5;95", "@;Übertrag;95;95", "@;Aldi;-6;89", [5, 6]
    ),
    "carried in so many words": ("Datum;Text;Betrag", "@;Rewe;5", "@;Übertrag Seite 2;7", "@;dm;6", [5, 6]),
    "transfers, not sums": (
        "Datum;Text;Betrag", "@;Übertrag;50", "@;Rewe;5", "@;Übertrag;70", "@;Aldi;6", [50, 5, 70, 6]
    ),
    "a transfer by the balance": ("Datum;Text;Betrag;Saldo", "@;Übertrag;-5;95", "@;Aldi;-6;89", [5, 6]),
    "transport": ("Date,Description,Amount", "@,Transport,5", "@,Lunch,6", [5, 6]),
    "other types by the balance": (
        "Date,Type,Amount,Balance", "@,Payment,2,98", "@,Deposit,5,103", "@,Salary,90,193", "@,Fee,3,190",
        [2, -5, -90, 3],
    ),
    "other types by a card's debt": (
        "Date,Type,Amount,Balance", "@,Purchase,9,9", "@,Purchase,5,14", "@,Refund,2,12", "@,Payment,8,4",
        [9, 5, -2, -8],
    ),
    "incoming": (
        "Data;Typ;Kwota", "@;Wypłata;5", "@;Przelew przychodzący;90", "@;Przelew wychodzący;7", "@;Wpłata;1",
        [5, -90, 7, -1],
    ),
    "after fees": (
        "Date,Source fee amount,Source fee currency,Source amount (after fees),Source currency,Status",
        "@,0.10,USD,5.00,EUR,ok", "@,0.20,GBP,6.00,EUR,ok", [5, 6],
    ),
    "a signed card's charges": (
        "Fecha,Tipo,Monto", "@,Compra,5", "@,Compra,6", "@,Cobro,60", "@,Pago,-50", [5, 6, 60, -50]
    ),
    "a credit taken back": (
        "Date,Type,Amount", "@,Debit,5", "@,Deposit,60", "@,Deposit Reversal,60", [5, -60, 60]
    ),
    "an attempt without a balance": (
        "Date,Amount,State,Balance", "@,100,COMPLETED,100", "@,-20,COMPLETED,80", "@,-1,REVERTED,",
        "@,-30,COMPLETED,50", "@,5,COMPLETED,55", [-100, 20, 0, 30, -5],
    ),
    "memos": (
        "Date,Status,Gross,Balance Impact", "@,Completed,-5,Debit", "@,Completed,-6,Memo",
        "@,Completed,-6,Debit", "@,Denied,-7,Memo", "@,Completed,2,Credit", [5, 6, 0, -2],
    ),
    "transfers that equal the balance": (
        "Datum;Text;Betrag;Saldo", "@;Aldi;-80;0", "@;Übertrag;500;500", "@;Lidl;-100;400",
        "@;Übertrag;-200;200", [80, -500, 100, 200],
    ),
    "a fare that equals the total": (
        "Data;Descrição;Valor", "@;Café;5", "@;Pão;5", "@;Transporte;10", "@;Transporte;12", [5, 5, 10, 12]
    ),
    "carried net of credits": (
        "Datum;Text;Betrag;S/H", "@;Übertrag;90;H", "@;Rewe;5;S", "@;Lohn;20;H", "@;Übertrag;105;H",
        "@;Aldi;6;S", [5, -20, 6],
    ),
    "carried net of the other side": (
        "Datum;Text;Soll;Haben", "@;Übertrag;90;", "@;Rewe;5;", "@;Lohn;;20", "@;Übertrag;75;", "@;Aldi;6;",
        [5, -20, 6],
    ),
    "carried with a status": ("Datum;Text;Betrag;Status", "@;Übertrag;90;gebucht", "@;Rewe;5;gebucht", [5]),
    "carried in japanese": ("日付,摘要,お支払金額,お預り金額", "@,前月繰越,,900", "@,ローソン,500,", [500]),
    "a name for dates over ids": ("data,when,amount", "a1,@,5", [5]),
    "an empty date column": ("Date,Posting Date,Amount", ",@,5", ",@,6", [5, 6]),
}  # fmt: skip


@pytest.mark.parametrize("name", LAYOUTS)
def test_spent_amounts_are_inferred_without_settings(parse_transactions, name):
    *lines, expected = LAYOUTS[name]
    result = parse_transactions(build_csv(*lines))
    assert (result.rows["spent"].tolist(), len(result.quarantined)) == (expected, 0)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("date,amount", *["@,5", "@,-6"] * 5), "(?s)5 of 10 are negative.*spending_is_negative"),
        (("date,amount,Debit/Credit", "@,5,U", "@,6,I"), r'(?s)unknown words: "U", "I".*words = \{'),
        (("Date,Type,Amount", "@,Purchase,5", "@,Payment,60", "@,Refund,2"), '"Payment" .* pay off a card'),
        (("date,amount,x", "@,5,USD", "@,6,JPY"), "(?s)mixes currencies: USD, JPY.*rates"),
        (("date,amount", "@,€5", "@,£6"), "mixes currencies: EUR, GBP"),
        (("date,debit,credit", "@,€5,", "@,,£6"), "mixes currencies: EUR, GBP"),
        (("Kp;Välja;Sisse;Rest", "@;5,00;;9,00", "@;;2,00;11,00"), '"Välja" and "Sisse".*\n.*columns.debit'),
        (("date,amount,utc_offset", "@ 10:00,5,-300"), 'unknown zones, such as "-300"'),
        (("Start,End,amount", "@,@,5"), 'its timestamp could be "Start" or "End"'),
        (("date,amount,Time Zone", *["@ 10:00,5,Shire"] * 6), 'unknown zones, such as "Shire"'),
    ],
)
def test_ambiguous_file_is_rejected_with_a_remedy(parse_transactions, lines, message):
    with pytest.raises(FileRejectedError, match=message):
        parse_transactions(build_csv(*lines))


def test_configured_words_and_sign_override_inference(parse_transactions):
    words = {"U": "debit", "I": "credit", "00": "completed", "05": "attempt"}
    text = build_csv("date,amount,way,code", "@,5,U,00", "@,6,I,00", "@,7,U,05")
    columns = {"direction": "way", "status": "code"}
    assert parse_transactions(text, columns=columns, words=words).rows["spent"].tolist() == [5, -6, 0]
    with pytest.raises(FileRejectedError, match='only unknown words: "00", "05"'):
        parse_transactions(text, columns={"status": "code"})
    refunds = build_csv("date,amount", "@,-5", "@,-6")
    assert parse_transactions(refunds, spending_is_negative=False).rows["spent"].tolist() == [-5, -6]


def test_row_with_an_unknown_direction_is_quarantined(parse_transactions):
    result = parse_transactions(build_csv("date,amount,D/C", "@,5,D", "@,6,C", "@,7,D", "@,8,X"))
    assert result.reasons == {"direction is no known word for debit or credit": 1}


def test_failed_attempt_keeps_its_amount_and_pending_rows_are_reported(parse_transactions):
    result = parse_transactions(build_csv("date,amount,status", "@,-5,Paid", "@,-6,Failed", "@,-7,Pending"))
    assert np.array_equal(result.rows["attempted"], [np.nan, 6], equal_nan=True)
    assert (result.skipped, "(line 4)" in result.meaning.pending) == (1, True)
    with pytest.raises(EmptyFileError, match="1 pending row"):
        parse_transactions(build_csv("date,amount,status", "@,7,Pending"))


def test_rates_convert_amounts_to_the_single_workspace_currency(parse_transactions):
    text = build_csv("date,amount,currency", "@,5,EUR", "@,1000,jpy")
    rows = parse_transactions(text, rates={"JPY": 0.006}).rows
    assert (rows["amount"].tolist(), rows["spent"].tolist()) == ([5, 1000], [5, 6])
    with pytest.raises(FileRejectedError, match="other currencies than GBP: EUR"):
        parse_transactions(text, rates={"JPY": 0.006}, known={"other source": {"currency": "GBP"}})


def test_undated_payment_to_a_payee_named_like_a_total_is_quarantined(parse_transactions):
    result = parse_transactions(
        build_csv("date,payee,amount", *["@,Shop,1"] * 5, ",New Balance,2", ",Total Wine,3", ",Total,10")
    )
    assert (result.quarantined["line"].tolist(), result.skipped) == ([7, 8], 1)


@pytest.mark.parametrize("constant_value", ["", "Redacted", "S1"])
def test_uninformative_column_is_not_mapped_despite_its_name(parse_transactions, constant_value):
    rows = (f"@,1,{constant_value},Shop {index},${index}.50" for index in range(12))
    parsed = parse_transactions(build_csv("date,amount,Supplier ID,Supplier Name,Card", *rows)).rows
    assert (parsed["counterparty_id"].nunique(), parsed["account_id"].nunique()) == (12, 0)


def test_column_mapping_of_a_source_persists_across_files(parse_transactions):
    header = "date,amount,Supplier ID,Supplier Name"
    first = parse_transactions(build_csv(header, *(f"@,1,S{index},Shop {index}" for index in range(12))))
    one_supplier = build_csv(header, *(f"@,1,S1,Branch {index}" for index in range(12)))
    assert set(
        parse_transactions(one_supplier, known={"default": first.formats}).rows["counterparty_id"]
    ) == {"S1"}


@pytest.mark.parametrize(
    ("name", "zone", "hour"),
    [
        ("TimeZone", "PDT", 17),
        ("Zeitzone", "Europe/Berlin", 8),
        ("Time Zone", "Eastern Time (US & Canada)", 14),
        ("x", "GMT+09:00", 1),
        ("Time Zone", "W. Europe Standard Time", 8),
        ("UTC offset", "2", 8),
        ("Device time zone", "Asia/Tokyo", 10),
    ],
)
def test_time_zone_column_is_applied(parse_transactions, name, zone, hour):
    rows = parse_transactions(build_csv(f"Date,Time,{name},Amount", f"@,10:00:00,{zone},5")).rows
    assert rows["timestamp"][0].hour == hour
    assert rows["transaction_id"].equals(
        parse_transactions(build_csv("Date,Time,Amount", "@,10:00:00,5")).rows["transaction_id"]
    )


def test_time_column_is_inferred_from_values_unless_the_source_was_mapped_by_name(
    parse_transactions,
):
    text = build_csv("Datum;Tid;Belopp", "@;10:30;5")
    assert parse_transactions(text).rows["timestamp"][0].hour == 10
    legacy = parse_transactions(text, known={"default": {BY_NAME: "yes"}})
    assert parse_transactions(text, known={"default": legacy.formats}).rows["timestamp"][0].hour == 0


def test_debit_and_credit_columns_persist_when_a_file_fills_only_one(parse_transactions):
    first = parse_transactions(build_csv("Date,Charges,Payments", "@,5.00,", "@,,2.00"))
    later = parse_transactions(
        build_csv("Date,Charges,Payments", "@,,3.00"), known={"default": first.formats}
    )
    assert later.rows["spent"].tolist() == [-3]


def test_utc_in_the_column_name_overrides_the_timezone_setting(parse_transactions):
    assert (
        parse_transactions(build_csv("Created (UTC),Amount", "@ 10:00,5"), timezone="Asia/Tokyo")
        .rows["timestamp"][0]
        .hour
        == 10
    )


def test_first_configured_column_name_that_exists_is_used(parse_transactions):
    columns = {"account_id": ["Karte", "Kartennr"]}
    assert (
        parse_transactions(build_csv("date,amount,Kartennr,Karte", "@,1,a,b"), columns=columns).rows[
            "account_id"
        ][0]
        == "b"
    )
    assert (
        parse_transactions(build_csv("date,amount,Kartennr", "@,1,a"), columns=columns).rows["account_id"][0]
        == "a"
    )
    with pytest.raises(FileRejectedError, match=r'account_id = \["Karte", "Kartennr", "NAME"\]'):
        parse_transactions(build_csv("date,amount,Card", "@,1,a"), columns=columns)


def test_direction_words_of_a_source_persist_when_a_file_has_only_one(parse_transactions):
    first = parse_transactions(build_csv("Fecha;Importe;Tipo", "@;5,00;Pago", "@;2,00;Cobro"))
    later = parse_transactions(
        build_csv("Fecha;Importe;Tipo", "@;3,00;Cobro"), known={"default": first.formats}
    )
    assert later.rows["spent"].tolist() == [-3]


def test_unsigned_payments_among_purchases_are_rejected_until_words_is_set(
    parse_transactions,
):
    content = build_csv("Date,Type,Amount", "@,Purchase,5", "@,Payment,200")
    with pytest.raises(FileRejectedError, match=r'(?s)"Payment" in its column "Type" may.*words = '):
        parse_transactions(content)
    assert parse_transactions(content, words={"Payment": "credit"}).rows["spent"].tolist() == [5, -200]
    assert parse_transactions(content, words={"Payment": "debit"}).rows["spent"].tolist() == [5, 200]
