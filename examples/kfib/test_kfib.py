from kfib import kfib


def test_k_1_is_fibonacci():
    assert [kfib(1, n) for n in range(8)] == [0, 1, 1, 2, 3, 5, 8, 13]


def test_k_2_is_pell():
    assert [kfib(2, n) for n in range(6)] == [0, 1, 2, 5, 12, 29]


def test_k_3():
    assert kfib(3, 6) == 360
