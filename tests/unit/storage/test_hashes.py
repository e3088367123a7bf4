import pandas as pd
import pytest

from nightaudit.errors import NightauditError
from nightaudit.storage import hashes


@pytest.mark.parametrize("function", ["hash_array", "hash_pandas_object"])
def test_hashing_raises_if_pandas_computes_different_hashes(monkeypatch, function):
    original = getattr(pd.util, function)
    monkeypatch.setattr(
        pd.util, function, lambda *args, **kwargs: original(*args, **kwargs, hash_key="x" * 16)
    )
    hashes._check_pandas_hashes.cache_clear()
    with pytest.raises(NightauditError, match="other hashes"):
        hashes.hash_rows(pd.DataFrame({"amount": [1.0]}))
