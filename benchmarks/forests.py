"""Each strategy beside XGBoost, LightGBM, YDF, YDF's JAX export and Hummingbird on PyTorch.

Run, with treelite, xgboost-cpu, lightgbm and ydf installed, and hummingbird-ml for its column:
python benchmarks/forests.py [--one-core]
"""

import argparse
import copy
import dataclasses
import os
import re
import time
from collections.abc import Callable

import numpy as np

FEATURES, TRAINING_ROWS = 28, 3000


@dataclasses.dataclass
class Engine:
    predict: Callable
    # What it must agree with.
    reference: Callable | None = None
    prepare: Callable = lambda x: x
    # Seconds to convert the model, before any call.
    set_up: float = 0.0


def by_name(x):
    return {f"x{i}": np.ascontiguousarray(x[:, i]) for i in range(FEATURES)}


def train(depth, trees, threads):
    import lightgbm
    import xgboost
    import ydf

    rng = np.random.default_rng(0)
    x = rng.normal(size=(TRAINING_ROWS, FEATURES)).astype(np.float32)
    y = np.sin(x @ rng.normal(size=FEATURES) / 3) + rng.normal(size=len(x))
    shared = {"n_estimators": trees, "max_depth": depth, "learning_rate": 0.05, "n_jobs": threads}
    light = {"num_leaves": min(2**depth, 256), "min_child_samples": 2, "verbose": -1}
    ydf.verbose(0)
    learner = ydf.GradientBoostedTreesLearner(
        label="y", task=ydf.Task.REGRESSION, num_trees=trees, shrinkage=0.05, validation_ratio=0.0,
        max_depth=depth + 1, min_examples=2, early_stopping="NONE", num_threads=threads,
    )  # fmt: skip
    return (
        xgboost.XGBRegressor(**shared).fit(x, y),
        lightgbm.LGBMRegressor(**shared, **light).fit(x, y).booster_,
        learner.train(by_name(x) | {"y": y}),
    )


def engines(depth, trees, threads, clock):
    import jax

    import tf2jax

    xgb, light, forest = train(depth, trees, threads)
    by_xgboost = xgb.get_booster().inplace_predict

    def by_ydf(x):
        return forest.predict(by_name(x))

    def ours(model, strategy, reference):
        fn, params = tf2jax.trees.from_model(model, strategy)
        compiled = jax.jit(lambda params, x: fn(params, x)[0])
        return Engine(lambda x: np.asarray(compiled(params, x)), reference)

    def exported():
        function = forest.to_jax_function().predict
        return Engine(lambda x: np.asarray(function(x)), by_ydf, by_name)

    def on_torch():
        import hummingbird.ml

        example = np.zeros((1, FEATURES), np.float32)
        # Hummingbird does not know that XGBoost 3 writes its base score as a list.
        model = copy.deepcopy(xgb)
        config = re.sub(r'("base_score":")\[(.*?)\]', r"\1\2", model.get_booster().save_config())
        model.get_booster().save_config = lambda: config
        return Engine(hummingbird.ml.convert(model, "torch", example).predict, by_xgboost)

    makers = {
        **{
            s: lambda s=s: ours(xgb, s, by_xgboost) for s in ("auto", "select", "traversal", "gemm")
        },
        "XGBoost": lambda: Engine(by_xgboost),
        "Hummingbird": on_torch,
        "LightGBM": lambda: Engine(lambda x: light.predict(x, num_threads=threads)),
        "auto, YDF's model": lambda: ours(forest, "auto", by_ydf),
        "YDF": lambda: Engine(lambda x: forest.predict(x, num_threads=threads), prepare=by_name),
        "YDF's JAX export": exported,
    }
    for name, make in makers.items():
        start = clock()
        try:
            engine = make()
            engine.set_up = clock() - start
        except (tf2jax.errors.UnsupportedError, ModuleNotFoundError):
            engine = None
        yield name, engine


def measure(running, x, clock, budget):
    """Each engine's first call and its best one, with the engines taking turns."""
    inputs = {name: engine.prepare(x) for name, engine in running.items()}
    first, times = {}, {name: [] for name in running}
    for name, engine in running.items():
        start = clock()
        result = engine.predict(inputs[name])
        first[name] = clock() - start
        if engine.reference:
            np.testing.assert_allclose(np.ravel(result)[:100], engine.reference(x[:100]), atol=1e-4)
    for _ in range(10):
        for name, engine in running.items():
            # The other engines have emptied the caches, which a short call feels most.
            for _ in range(20 if len(x) <= 100 else 1):
                if sum(times[name]) < budget:
                    start = clock()
                    engine.predict(inputs[name])
                    times[name].append(clock() - start)
    return first, {name: min(values) for name, values in times.items()}


def row(labels, names, values):
    cells = [f"{float(f'{values[name]:.2g}'):,g}" if name in values else "" for name in names]
    return f"| {' | '.join([*labels, *cells])} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depths", type=int, nargs="+", default=[3, 6, 8, 12])
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 100, 10_000, 100_000])
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--one-core", action="store_true", help="use one core, and time its work")
    parser.add_argument("--longest", type=float, default=2, help="skip calls of more seconds")
    options = parser.parse_args()
    if options.one_core:
        # The libraries count the cores when they are imported.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    threads = 1 if options.one_core else os.cpu_count()
    clock = time.process_time if options.one_core else time.perf_counter
    import jax

    jax.config.update("jax_enable_compilation_cache", False)
    rng, starts = np.random.default_rng(1), []
    for depth in options.depths:
        made = dict(engines(depth, options.trees, threads, clock))
        if depth == options.depths[0]:
            print(f"Milliseconds per call\n| Depth | Rows | {' | '.join(made)} |")
        running, per_row, slowest = {k: v for k, v in made.items() if v}, {}, {}
        for batch in options.batches:
            running = {
                k: v for k, v in running.items() if per_row.get(k, 0) * batch < options.longest
            }
            x = rng.normal(size=(batch, FEATURES)).astype(np.float32)
            first, best = measure(running, x, clock, budget=0.25)
            per_row = {name: best[name] / batch for name in best if batch >= 100}
            for name in running:
                start = running[name].set_up + max(first[name] - best[name], 0)
                slowest[name] = max(slowest.get(name, 0), start)
            print(
                row([str(depth), f"{batch:,}"], made, {k: 1e3 * v for k, v in best.items()}),
                flush=True,
            )
        starts.append(row([str(depth)], made, {k: round(v, 2) for k, v in slowest.items()}))
    print("Seconds to convert and compile", f"| Depth | {' | '.join(made)} |", *starts, sep="\n")
    print(f"Load average: {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
