from nmn_core import check_plugin, load_data


def test_it_keeps_the_contract():
    check_plugin("easy-vqa")


def test_every_question_has_a_program():
    data = load_data("easy-vqa")
    counts = {split: sum(bool(each.program) for each in data.examples(split)) for split in data.splits}
    assert counts == {"train": 38_575, "test": 9_673}
