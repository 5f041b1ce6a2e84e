from nmn_core import check_plugin


def test_it_keeps_the_contract():
    check_plugin("superlative")
    check_plugin("superlative-gqa")
