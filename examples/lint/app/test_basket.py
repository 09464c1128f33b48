from basket import count


def test_no_basket_holds_nothing():
    assert count(None) == 0


def test_every_item_counts():
    assert count({"pear": 2, "fig": 3}) == 5
