import pytest

from nightaudit.prices.ingestion.tokenization import tokenize_name


@pytest.mark.parametrize("price", ["£8,995", "€ 12.500", "12.500 €", "8995 eur", "chf 8995"])
def test_a_price_in_a_title_is_not_tokenized(price):
    assert tokenize_name(f"golf 1.6 2017 {price}") == ["golf", "1.6", "2017"]
