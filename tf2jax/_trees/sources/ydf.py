"""YDF and TensorFlow Decision Forests, read without either."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf2jax._formats.budgets import Budget
from tf2jax._formats.links import LinkGuard
from tf2jax._formats.protos import Message
from tf2jax._pickles import stored
from tf2jax._trees.features import Feature
from tf2jax._trees.forest import NEVER, Categories, Forest, Head, Projection, Reading, Tree
from tf2jax._trees.sources.ydf_files import CLASSIFICATION, NUMERICAL_UPLIFT, YdfFiles
from tf2jax.errors import ModelFormatError, Tf2JaxError, UnsupportedError

_KINDS: dict[int, Any] = {1: "number", 4: "category", 5: "set", 7: "boolean", 9: "number"}
_OTHER_KINDS = {2: "NUMERICAL_SET", 3: "NUMERICAL_LIST", 6: "CATEGORICAL_LIST", 8: "STRING"}
_OTHER_KINDS |= {10: "HASH", 11: "NUMERICAL_VECTOR_SEQUENCE"}
_BYTES_PER_CATEGORY = 64  # As an item of a Python set.
_INTEGER_DTYPES = range(1, 9)
_OTHER_TASKS = {6: "ANOMALY_DETECTION", 7: "SURVIVAL_ANALYSIS"}
_LINKS = {1: "sigmoid", 3: "softmax", 6: "sigmoid", 7: "bounded_exp"}
_LINKS |= dict.fromkeys((2, 4, 5, 8, 9), "identity")
# The feature, the threshold, and what is tested in their place.
_Test = tuple[int, float, Categories | Projection | None]


@stored
@dataclasses.dataclass(frozen=True, eq=False)
class YdfModel:
    forest: Forest
    features: tuple[Feature, ...]
    # The names of a classifier's classes.
    classes: tuple[bytes, ...]
    # The folder of its files, and how their names begin.
    place: tuple[Path, str]


def _vocabulary(column: Message) -> dict[bytes, int] | None:
    spec = column.categorical
    if spec.size < 0:
        raise ValueError(f"a column has {spec.size} categories")
    return None if spec.is_integerized else {item.key: item.value.index for item in spec.items}


class _Reader:
    def __init__(self, files: YdfFiles, by_value: bool) -> None:
        self.files, self.columns = files, files.spec.columns
        self.features: dict[int, Feature] = {}
        # For categories that the matrix holds by value: the value of each number but 0.
        self.values: dict[int, dict[int, int]] = {}
        self.width = 0
        self.expansion = Budget("max_expanded_bytes")
        parts = {
            group.first_column + index: (group.name.decode(errors="replace"), index)
            for group in files.spec.unstacked
            for index in range(min(group.size, len(self.columns)))
        }
        for index in files.model.input_features:
            column = self.columns[index]
            name, vocabulary = column.name.decode(errors="replace"), _vocabulary(column)
            if column.type not in _KINDS:
                kind = _OTHER_KINDS.get(column.type, column.type)
                raise UnsupportedError(f"The feature {name!r} is a {kind}, which is not supported.")
            kind, size = _KINDS[column.type], column.categorical.size
            if by_value and kind == "category" and vocabulary and column.dtype in _INTEGER_DTYPES:
                values = {number: int(key) for key, number in vocabulary.items() if number}
                if all(abs(value) < 1 << 24 for value in values.values()):
                    self.values[index], vocabulary = values, None
            feature = Feature(name, kind, self.width, size, vocabulary, parts.get(index))
            self.features[index] = feature
            self.width += feature.width

    def _every_category(self, count: int) -> range:
        """A column can declare any number of categories without storing them."""
        claim = "The forest in {} declares categories that would take {} bytes."
        self.expansion.spend(count * _BYTES_PER_CATEGORY, claim, self.files.folder)
        return range(count)

    def _membership(self, split: Message, elements: Sequence[int]) -> _Test:
        feature = self.features[split.column]
        inside = {element for element in elements if 0 <= element < feature.size}
        if feature.kind == "set":
            items = sorted(inside) + [feature.size] * split.missing_is_positive
            columns = [feature.start + item for item in items or [0]]
            weights = [float(bool(items))] * len(columns)
            return feature.start, 0.5, Projection(columns, weights, [0.0] * len(columns))
        # Unknown categories go where number 0 does, so those that go the other way are listed.
        listed_go_right = 0 not in inside
        listed = inside if listed_go_right else set(self._every_category(feature.size)) - inside
        if split.column in self.values:
            listed = {self.values[split.column][number] for number in listed}
        elif split.missing_is_positive == listed_go_right:
            listed.add(-1)
        return feature.start, NEVER, Categories(np.array(list(listed), float), listed_go_right)

    def _test(self, split: Message) -> _Test:
        condition = split.condition
        name, body = next(((f.name, v) for f, v in condition.ListFields()), ("unknown", condition))
        if name == "oblique":
            fills = body.fills or [self.columns[index].numerical.mean for index in body.columns]
            if not 0 < len(body.columns) == len(body.weights) == len(fills):
                raise ValueError("an oblique condition has unequal numbers of weights and features")
            starts = [self.features[index].start for index in body.columns]
            return starts[0], body.threshold, Projection(starts, list(body.weights), list(fills))
        feature = self.features[split.column]
        match name:
            case "higher":
                return feature.start, body.threshold, None
            case "higher_bin":
                boundaries = self.columns[split.column].discretized.boundaries
                threshold = boundaries[body.threshold - 1] if body.threshold > 0 else -np.inf
                return feature.start, threshold, None
            case "is_true":
                return feature.start, 0.5, None
            case "is_missing":
                split.missing_is_positive = True
                has_items = feature.kind in ("category", "set")
                return self._membership(split, ()) if has_items else (feature.start, NEVER, None)
            case "contains":
                return self._membership(split, body.elements)
            case "bitmap":
                bits = np.unpackbits(np.frombuffer(body.bits, np.uint8), bitorder="little")
                return self._membership(split, np.flatnonzero(bits).tolist())
        raise UnsupportedError(f"A {name} condition on {feature.name!r} is not supported.")

    def classes(self) -> tuple[bytes, ...]:
        if self.files.model.task != CLASSIFICATION:
            return ()
        label = self.columns[self.files.model.label_column]
        names = {number: key for key, number in (_vocabulary(label) or {}).items()}
        return tuple(
            names.get(i, b"%d" % i) for i in self._every_category(label.categorical.size)[1:]
        )

    def _leaf(self, node: Message, classes: int) -> Sequence[float]:
        if self.files.has_numeric_leaves:
            return [node.regressor.top_value]
        if self.files.model.task != CLASSIFICATION:
            return list(node.uplift.treatment_effect)
        if self.files.header.winner_takes_all:
            shares = [float(node.classifier.top_value == i + 1) for i in range(classes)]
        else:
            distribution = node.classifier.distribution
            shares = [count / (distribution.sum or 1) for count in distribution.counts[1:]]
        return shares[1:] if classes == 2 else shares

    def _tree(self, nodes: Iterator[Message], group: int, classes: int) -> Tree:
        tests: dict[int, tuple[int, float, bool]] = {}
        special, leaves, rights, waiting = {}, {}, {}, []
        for index, node in enumerate(nodes):
            if node.HasField("split"):
                feature, threshold, condition = self._test(node.split)
                tests[index] = (feature, threshold, node.split.missing_is_positive)
                if condition is not None:
                    special[index] = condition
                waiting.append(index)
                continue
            leaves[index] = self._leaf(node, classes)
            if not waiting:
                break
            rights[waiting.pop()] = index + 1
        else:
            raise ValueError("it has too few nodes")
        count = len(tests) + len(leaves)
        left, right, table = np.full(count, -1), np.full(count, -1), np.zeros((count, 3))
        left[list(tests)], right[list(rights)] = np.array(list(tests)) + 1, list(rights.values())
        table[list(tests)] = np.reshape(list(tests.values()), (-1, 3))
        values = np.zeros((count, len(leaves[count - 1])), np.float32)
        values[list(leaves)] = list(leaves.values())
        return Tree(
            left, right, table[:, 0].astype(int), table[:, 1], table[:, 2], np.zeros(count, bool),
            values, np.cumsum(left < 0) - 1, special, group,
        )  # fmt: skip

    def _head(self, width: int) -> Head:
        header, is_classifier = self.files.header, self.files.model.task == CLASSIFICATION
        if not self.files.is_boosted:
            return Head(np.zeros(width), is_mean=True, is_classifier=is_classifier)
        if header.loss not in _LINKS:
            raise UnsupportedError(f"YDF's loss number {header.loss} is not supported.")
        base = np.array(header.initial_predictions)
        if header.output_logits:
            return Head(base)
        return Head(base, link=_LINKS[header.loss], is_classifier=is_classifier)

    def read(self) -> YdfModel:
        files, task, classes = self.files, self.files.model.task, self.classes()
        if not CLASSIFICATION <= task <= NUMERICAL_UPLIFT:
            raise UnsupportedError(f"YDF's task {_OTHER_TASKS.get(task, task)} is not supported.")
        nodes, groups = files.nodes(), files.header.trees_per_iteration if files.is_boosted else 1
        trees = [self._tree(nodes, i % groups, len(classes)) for i in range(files.header.trees)]
        if next(nodes, None) is not None:
            raise ValueError("it has more nodes than its trees")
        head = self._head(trees[0].values.shape[1] if trees else 1)
        forest = Forest(trees, Reading(self.width), head)
        return YdfModel(
            forest, tuple(self.features.values()), classes, (files.folder, files.prefix)
        )


def read_ydf(
    folder: Path, prefix: str, *, by_value: bool, links: LinkGuard | None = None
) -> YdfModel:
    """With `by_value`, the matrix holds integer categories as the data did, not their numbers."""
    files = YdfFiles(folder, prefix, links)
    try:
        return _Reader(files, by_value).read()
    except Tf2JaxError:
        raise
    except (LookupError, ValueError, ZeroDivisionError) as error:
        raise ModelFormatError(f"The forest in {folder} is damaged: {error}.") from error
