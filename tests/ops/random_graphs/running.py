"""Calling tf2jax on a graph, and reading every tensor in TensorFlow's dtype."""

import contextlib
import dataclasses
import pathlib
import re
import tempfile
import traceback
import zlib

import jax
import numpy as np
import tensorflow as tf

import tf2jax
from tests.ops.random_graphs import taps
from tests.ops.random_graphs.graphs import Node, Tensor, graph_def, leaf
from tf2jax._values.precision import NARROWER, from_words, is_64_bit, to_words

# The bound for a size that has no other.
_MAX_DYNAMIC_SIZE = 40


@dataclasses.dataclass
class Results:
    """What tf2jax gave each tensor, and in gradient mode what flowed back along each edge."""

    values: dict
    is_compiled: bool
    # The 64-bit tensors that were outputs themselves, as the function's edge gave them.
    narrowed: dict = dataclasses.field(default_factory=dict)
    # By (node, position of the input).
    edge_gradients: dict = dataclasses.field(default_factory=dict)
    # By tensor: the sum of what its readers sent back.
    cotangents: dict = dataclasses.field(default_factory=dict)
    # By tensor: the terms of that sum.
    terms: dict = dataclasses.field(default_factory=dict)


class RaisedError(Exception):
    """What a call raised, without JAX's wrapping. `kind` is None unless the error is ours."""

    def __init__(self, error):
        wrapped = re.findall(r"(?:^|\W)([A-Z]\w+Error): (.*)", str(error), re.DOTALL)
        self.kind, text = None, "".join(traceback.format_exception(error, limit=-6))
        if isinstance(error, tf2jax.Tf2JaxError):
            self.kind, text = type(error), str(error)
        elif wrapped and (ours := re.findall("|".join(tf2jax.errors.__all__), str(error))):
            self.kind, text = getattr(tf2jax.errors, ours[-1]), str(error).split(ours[-1])[-1][2:]
        super().__init__(f"{self.kind.__name__}: {text}" if self.kind else text)

    def names(self, name):
        return re.search(f"'{name}(['/:]|_words|_[0-9]+')", str(self)) is not None


@contextlib.contextmanager
def _reporting():
    try:
        yield
    except Exception as error:
        raise RaisedError(error) from error


def _derived(y, suffix, op, value, **attrs):
    name = y.name.replace(":", "_") + suffix
    return Node(name, op, [y], attrs, [Tensor(f"{name}:0", value, False)])


def _seed_cotangent(y):
    """Random numbers with some zeros, as where a loss masks elements."""
    draw = np.random.default_rng(zlib.crc32(repr(y.shape).encode()))
    real, imag = draw.standard_normal((2, *y.shape)) * (draw.random(y.shape) < 0.8)
    return np.asarray(real + 1j * imag if y.dtype.kind == "c" else real).astype(y.dtype)


def _trimmed(value, row):
    if not isinstance(value, tf2jax.Padded):
        return np.asarray(value)[row]
    return np.asarray(value.data)[row].take(range(np.asarray(value.length)[row]), value.axis)


class Program:
    """One or several graphs as a function of tf2jax.

    With x64 off, 64-bit results are read as words. Those in `narrowed` are also outputs as they
    are, and those in `hidden` are no outputs at all. Inputs in `whole` are always fed as words.
    """

    def __init__(self, nodes, mode, narrowed=(), hidden=(), whole=()):
        self._mode, self._narrowed = mode, narrowed
        self._inputs = [node.outputs[0] for node in nodes if node.op == "Placeholder"]
        self._outputs = [y for n in nodes if not n.is_leaf for y in n.outputs if y not in hidden]
        wide = [x for x in self._inputs if self._is_wide(x)]
        self._in_words = {x for x in wide if mode.feeds == "words" or x in whole}
        self._readers = {
            y: _derived(y, "_words", "Bitcast", to_words(y.value), type=tf.uint32)
            for y in filter(self._is_wide, self._outputs)
        }
        self._taps, self._seeds, more = {}, {}, list(self._readers.values())
        if mode.transformation == "gradient":
            more += self._seed(nodes)
            nodes, self._taps = taps.tapped(nodes, self._is_wide)
        graph = [part for node in nodes for part in self._fed(node)] + more
        outputs = [*self._outputs, *(node.outputs[0] for node in more)]
        outputs = [y for y in outputs if y not in self._readers or y in narrowed]
        with _reporting():
            self._fn = self._load(graph, outputs)
        call = {None: self._call, "gradient": self._pull_back, "vmap": self._map}
        self._function = call[mode.transformation]
        if mode.feeds == "features":
            self._function = lambda features: self._fn.core({}, features)[0]
        self._function = jax.jit(self._function) if mode.is_jitted else self._function

    def _is_wide(self, x):
        return is_64_bit(x.dtype) and not self._mode.x64

    def _fed(self, node):
        if node.outputs[0] not in self._in_words:
            return [node]
        (x,) = node.outputs
        words = leaf(f"{node.name}_words", to_words(x.value), False)
        return [words, Node(node.name, "Bitcast", words.outputs, {"type": x.dtype}, [x])]

    def _seed(self, nodes):
        """Give each node's first result a cotangent. A 64-bit one gets it through a cast."""
        casts = []
        for y in filter(taps.is_differentiable, (n.outputs[0] for n in nodes if n.inputs)):
            output = y
            if self._is_wide(y):
                dtype = NARROWER[y.dtype]
                casts.append(_derived(y, "_cast", "Cast", y.value.astype(dtype), DstT=dtype))
                output = casts[-1].outputs[0]
            self._seeds[y] = output.name, _seed_cotangent(output)
        return casts

    def _load(self, nodes, outputs):
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, "graph.pb")
            path.write_bytes(graph_def(nodes).SerializeToString())
            return tf2jax.load(
                path,
                inputs=[node.outputs[0].name for node in nodes if node.op == "Placeholder"],
                outputs=[y.name for y in outputs],
                max_dynamic_size=_MAX_DYNAMIC_SIZE,
                optimize=self._mode.name != "host",
            )[0]

    def _call(self, feeds):
        return self._fn.apply({}, feeds)

    def _map(self, mapped, shared):
        return jax.vmap(lambda rows, _: self._call(rows | shared))(mapped, np.zeros(2, bool))

    def _pull_back(self, feeds, zeros, cotangents):
        def seeded(zeros):
            values = self._call(feeds | zeros)
            return [values[name] for name, _ in self._seeds.values()], values

        outputs, pull_back, values = jax.vjp(seeded, zeros, has_aux=True)
        # A variant may have other shapes.
        pairs = zip(cotangents, outputs, strict=True)
        cotangents = [c if c.shape == y.shape else y for c, y in pairs]
        return values, pull_back(cotangents)[0]

    def _feed(self, x, value):
        return (
            (f"{x.name[:-2]}_words:0", to_words(value)) if x in self._in_words else (x.name, value)
        )

    def _arguments(self, changes, mapped):
        feeds = dict(self._feed(x, changes.get(x, x.value)) for x in self._inputs)
        if self._mode.feeds == "features":
            return [self._fn.preprocess(feeds)]
        if self._mode.transformation == "vmap":
            # The first example has the changes, and the second is the graph as it was drawn.
            drawn = dict(self._feed(x, x.value) for x in self._inputs if x in mapped)
            return [{name: np.stack([feeds.pop(name), x]) for name, x in drawn.items()}, feeds]
        if self._mode.feeds == "words" and not self._mode.is_jitted:
            feeds = jax.device_put(feeds)
        if self._mode.transformation is None:
            return [feeds]
        zeros = {tap.name: tap.value for tap in self._taps.values()}
        # TensorFlow's gradient of a complex function is the conjugate of JAX's.
        return [feeds, zeros, [seed.conj() for _, seed in self._seeds.values()]]

    def _add_gradients(self, results, gradients):
        results.cotangents = {y: seed.astype(y.dtype) for y, (_, seed) in self._seeds.items()}
        results.terms = {y: [seed] for y, seed in results.cotangents.items()}
        for (node, position), tap in reversed(self._taps.items()):
            x = node.inputs[position]
            gradient = taps.cotangent(x, np.asarray(gradients[tap.name]))
            results.edge_gradients[node, position] = gradient
            results.terms.setdefault(x, []).append(gradient)
            results.cotangents[x] = np.asarray(results.cotangents.get(x, 0) + gradient, x.dtype)

    def run(self, changes=None, mapped=()):
        """`changes` has other values for some inputs. Under `vmap`, `mapped` are batched."""
        with _reporting():
            found = jax.block_until_ready(self._function(*self._arguments(changes or {}, mapped)))
            if self._mode.feeds == "features":
                found = self._fn.postprocess(found)
        values, gradients = found if self._mode.transformation == "gradient" else (found, None)
        row = (1, ...) if self._mode.transformation == "vmap" else ...
        results = Results({}, self._mode.is_jitted)
        for y in self._outputs:
            if y in self._readers:
                words = _trimmed(values[self._readers[y].outputs[0].name], row)
                results.values[y] = from_words(words, y.dtype)
            else:
                results.values[y] = _trimmed(values[y.name], row)
        results.narrowed = {y: values[y.name] for y in self._narrowed if y in self._outputs}
        if gradients is not None:
            self._add_gradients(results, gradients)
        return results
