from orders.total import order_total


def test_plain_order():
    assert order_total([4000, 6000]) == 10000


def test_vip_gets_ten_percent_off():
    assert order_total([4000, 6000], vip=True) == 9000


def test_coupon():
    assert order_total([4000, 6000], coupon="WELCOME") == 9500


def test_coupon_stacks_with_vip():
    assert order_total([4000, 6000], vip=True, coupon="WELCOME") == 8500


def test_total_is_never_negative():
    assert order_total([300], coupon="SPRING") == 0
