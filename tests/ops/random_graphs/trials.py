"""Judging one graph: its values, the refusals that it meets, and the errors of its variants."""

import dataclasses

import jax

from tests.ops.random_graphs import edges
from tests.ops.random_graphs.graphs import (
    KERNEL_ERRORS,
    ancestors,
    array_text,
    is_inexact,
    leaf,
    listing,
    without,
)
from tests.ops.random_graphs.judging import MismatchError, inputs_of, judge_gradients, judge_values
from tests.ops.random_graphs.recipes import RECIPES
from tests.ops.random_graphs.running import Program, RaisedError
from tf2jax._values.precision import is_64_bit
from tf2jax.errors import DynamicShapeError, InvalidArgumentError, PrecisionError


def _alone(node, inputs):
    """A graph of just this node, on these values."""
    pairs = zip(node.inputs, inputs, strict=True)
    leaves = {x: leaf(x.name.replace(":", "_"), value, x.is_static) for x, value in pairs}
    arguments = jax.tree.map(lambda x: leaves[x].outputs[0], node.arguments)
    alone = dataclasses.replace(node, arguments=arguments)
    pairs = zip(node.outputs, alone.values(*inputs), strict=False)
    alone.outputs = [dataclasses.replace(y, value=value) for y, value in pairs]
    return [*leaves.values(), alone]


class Trial:
    def __init__(self, draws, nodes, variants, mode, report):
        self.nodes, self._variants, self._mode, self._report = nodes, variants, mode, report
        read = {x for node in nodes for x in node.inputs}
        wide = [(n, y) for n in nodes if not n.is_leaf for y in n.outputs if is_64_bit(y.dtype)]
        wide = [] if mode.x64 else wide
        # All bits of an input matter to a tensor that is an output, so the edge needs some that
        # are not. TensorFlow stands in for them, which is sound where nothing is rounded.
        self.hidden = {
            y
            for node, y in wide
            if mode.is_jitted
            and mode.feeds != "words"
            and y in read
            and (y.role or draws.flip(0.9))
            if RECIPES[node.op].is_exact or not any(map(is_inexact, [y, *node.inputs]))
        }
        has_edge = mode.cuts_inputs or not (mode.is_jitted or mode.transformation)
        shown = [y for _, y in wide if y not in self.hidden and has_edge]
        self._narrowed = shown[-2:] if mode.is_jitted else shown
        # The inputs that `jit` was refused.
        self._whole = set()
        fed = [v for v in variants if not v.leaf.is_static]
        self.mapped = {v.leaf for v in fed if v.raising}
        self.mapped |= {n.outputs[0] for n in nodes if n.op == "Placeholder" and draws.flip(0.7)}
        # Under `vmap` the other example differs, if TensorFlow takes it.
        others = [v for v in fed if not v.raising and v.leaf in self.mapped]
        # TensorFlow cuts some sizes to 32 bits, where we raise.
        others = [v for v in others if v.leaf.role != "size" or not edges.overflows(v.value)][:1]
        self.changes = {v.leaf: v.value for v in others if mode.transformation == "vmap"}

    def _is_about_traced_size(self, error):
        # A bad size for one branch can give it another shape than the other has.
        is_allowed = self._mode.is_dynamic or "as the traced predicate of" in str(error)
        return error.kind is DynamicShapeError and self._mode.is_traced and is_allowed

    def _tensorflow_raises_too(self, node, error):
        before = ancestors(self.nodes, node)[:-1]
        if error.kind is not InvalidArgumentError or all(other.is_leaf for other in before):
            return False
        results = Program(before, self._mode, whole=self._whole).run({}, self.mapped)
        try:
            node.run(*inputs_of(node, results))
        except KERNEL_ERRORS:
            return True
        return False

    def _gives_way(self, error):
        """If the docs allow this refusal, take its cause out of the graph."""
        node = next((n for n in self.nodes if n.inputs and error.names(n.name)), None)
        if is_dynamic := self._is_about_traced_size(error):
            # An output whose branches differ in shape is refused outside of any node.
            node = node or next((n for n in self.nodes[::-1] if n.function), None)
        if node and (is_dynamic or self._tensorflow_raises_too(node, error)):
            self.nodes = without(self.nodes, node)
            cause = (
                "refused for a traced size" if is_dynamic else "that raise on our rounded inputs"
            )
            self._report.counts[f"nodes {cause}"] += 1
            return True
        if error.kind is not PrecisionError or not self._mode.cuts_inputs:
            return False
        for node in self.nodes:
            for x in node.outputs:
                if f"The input '{x.name}'" in str(error) and x not in self._whole:
                    self._whole.add(x)
                    self._report.counts["inputs refused under jit"] += 1
                    return edges.may_refuse_input(x)
                if f"The output '{x.name}'" in str(error) and x in self._narrowed:
                    self._narrowed.remove(x)
                    self._report.counts["outputs refused under jit"] += 1
                    return edges.overflows(x.value)
        return False

    def _run_alone(self):
        while any(not n.is_leaf and set(n.outputs) - self.hidden for n in self.nodes):
            try:
                program = Program(self.nodes, self._mode, self._narrowed, self.hidden, self._whole)
                return program, program.run(self.changes, self.mapped), self.mapped
            except RaisedError as error:
                nodes = self.nodes
                if not self._gives_way(error):
                    self.nodes = nodes
                    raise
        return None

    def _judge(self, nodes, node, results):
        if not self.hidden.isdisjoint(node.outputs):
            pairs = zip(node.outputs, node.values(*inputs_of(node, results)), strict=False)
            results.values |= {y: value for y, value in pairs if y in self.hidden}
        excuses = judge_values(nodes, node, results), judge_gradients(nodes, node, results)
        for y in results.narrowed.keys() & set(node.outputs):
            edges.judge_narrowed(results.values[y], results.narrowed[y], self._mode.is_traced)
            self._report.counts["outputs that do not fit"] += edges.overflows(results.values[y])
        return list(filter(None, excuses))

    def _reproduction(self, node, inputs, error):
        """The node alone if that fails too, and else with all that it needs."""
        smallest = _alone(node, inputs)
        try:
            results = Program(smallest, self._mode).run()
            judge_values(smallest, smallest[-1], results)
            judge_gradients(smallest, smallest[-1], results)
        except MismatchError as own_error:
            return f"{own_error}\n{listing(smallest)}"
        except RaisedError:
            pass
        return f"{error}\n{listing(ancestors(self.nodes, node))}"

    def _wrong_values(self, results):
        # What follows, unseen, from an input that was trusted to fit and does not.
        unsound = set()
        for node in (node for node in self.nodes if not node.is_leaf):
            self._report.ops[node.op] += 1
            self._report.counts["failures in branches not taken"] += node.hides_failure
            inputs = inputs_of(node, results)
            is_trusted = self._mode.cuts_inputs and edges.is_trusted(node, inputs)
            if is_trusted := is_trusted or not unsound.isdisjoint(node.inputs):
                unsound |= self.hidden.intersection(node.outputs)
            try:
                excuses = self._judge(self.nodes, node, results)
            except MismatchError as error:
                if not is_trusted:
                    yield f"{node.op}: {self._reproduction(node, inputs, error)}"
                    return
                excuses = ["an index or a mask beyond 32 bits"]
            self._report.excuses.update((excuse, node.op) for excuse in excuses)
            if "xla" in excuses:
                self._report.xla_only.append(listing(_alone(node, inputs)))

    def _run_variant(self, variant, nodes, program, mapped):
        x = variant.leaf
        if not x.is_static:
            return program.run({x: variant.value}, mapped)
        drawn, x.value, mode = x.value, variant.value, self._mode
        if mode.transformation == "gradient" and x not in nodes[-1].inputs:
            # Shapes on the way may change, and a tap's is fixed.
            mode = dataclasses.replace(mode, transformation=None)
        try:
            hidden = self.hidden - set(nodes[-1].outputs)
            return Program(nodes, mode, (), hidden, self._whole).run({}, mapped)
        finally:
            x.value = drawn

    def _reaches_us(self, variant):
        """`jit` cuts an index that is out of range beyond 32 bits before we could see that."""
        nodes = ancestors(self.nodes, variant.raising[0])
        fed = {n.outputs[0] for n in nodes if n.op == "Placeholder"} - self._whole
        values = (variant.value if x is variant.leaf else x.value for x in fed)
        return not (self._mode.cuts_inputs and any(map(edges.overflows, values)))

    def _missing_errors(self, program, mapped):
        # TensorFlow does not run a node whose results nothing reads.
        shown = [n for n in self.nodes if set(n.outputs) - self.hidden]
        running = {n for last in shown for n in ancestors(self.nodes, last)}
        variants = [v for v in self._variants if v.raising and set(v.raising) <= running]
        variants = list(filter(self._reaches_us, variants))
        # Another constant makes another program.
        constant = [v for v in variants if v.leaf.is_static][:1]
        for variant in [*(v for v in variants if not v.leaf.is_static), *constant]:
            node = variant.raising[0]
            nodes = ancestors(self.nodes, node)
            try:
                self._run_variant(variant, nodes, program, mapped)
                outcome = "Nothing is raised."
            except RaisedError as error:
                is_named = any(error.names(node.name) for node in variant.raising)
                if error.kind is InvalidArgumentError and is_named:
                    self._report.errors[node.op] += 1
                    continue
                is_cut = error.kind is PrecisionError and self._mode.cuts_inputs
                if is_cut or self._is_about_traced_size(error):
                    self._report.counts["variants refused"] += 1
                    continue
                outcome = str(error)
            change = f"{variant.leaf.name[:-2]} = {array_text(variant.value)}"
            yield f"{node.op}: TensorFlow raises if {change}. {outcome}\n{listing(nodes)}"
            return

    def failures(self, shared):
        """`shared` is a program that includes this graph, its results and its batched inputs."""
        try:
            found = shared or self._run_alone()
        except RaisedError as error:
            node = next((n for n in self.nodes if n.inputs and error.names(n.name)), None)
            yield f"{error}\n{listing(ancestors(self.nodes, node) if node else self.nodes)}"
            return
        if found:
            program, results, mapped = found
            yield from self._wrong_values(results)
            yield from self._missing_errors(program, mapped)
