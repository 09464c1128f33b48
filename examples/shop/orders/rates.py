import json
from pathlib import Path

RATES = json.loads((Path(__file__).parent.parent / "pricing" / "rates.json").read_text())


def vip_price(cents):
    return cents * (100 - RATES["vip_percent"]) // 100


def coupon_value(code):
    return RATES["coupons"][code]
