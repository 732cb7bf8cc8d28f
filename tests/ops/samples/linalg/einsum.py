from tests.ops.sample import complex_normal, normal, sample

SAMPLES = [
    sample("Einsum", [normal(2, 3, 4), normal(4, 2, 2)], equation="abc,cde->abde"),
    sample(
        "Einsum", [complex_normal(2, 1, 2, 3), complex_normal(3, 3)], equation="...ij,...j->i..."
    ),
    sample("Einsum", [normal(3, 2, 3)], equation="iji->j"),
    sample("Einsum", [normal(2, 3)], equation="ij->jiji"),
    sample("Einsum", [normal(), normal(0, 2)], equation=",ab->b"),
    sample("Einsum", [normal(1, 2), normal(2, 2)], equation="bi,bi->b", raises=True),
    sample("Einsum", [normal(1, 2)], equation="...i->i", raises=True),
    sample("Einsum", [normal(1, 2)], equation="i->i", raises=True),
]
