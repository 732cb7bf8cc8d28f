from tests.programs.repeated_loads import USES, growth


def test_loads_leave_neither_objects_nor_files_behind():
    rounds = 3
    # A leak adds something in each round. JAX's tables of weak references settle later.
    settling = ("ReferenceType", "builtin_function_or_method")
    grown = growth(rounds * len(USES))
    assert {k: n for k, n in grown.items() if n >= rounds and k not in settling} == {}
