"""Write tests/promises/data/tabular: columns of three dtypes, tables, and names that collide.

It stands for what users have stored, so add another model instead of writing this one again.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf

PATH = Path(__file__).parents[1] / "tests" / "promises" / "data" / "tabular"


class Tabular(tf.Module):
    def __init__(self) -> None:
        cities = tf.lookup.KeyValueTensorInitializer(["Oslo", "Zürich"], [1.0, 2.0])
        self.rents = tf.lookup.StaticHashTable(cities, 0.0)
        self.visits = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, 0)
        self.weights = {"age": tf.Variable(0.5, name="w"), "rooms": tf.Variable(3.0, name="w")}

    @tf.function(
        input_signature=[
            tf.TensorSpec([None, 1]),
            tf.TensorSpec([None], tf.int64),
            tf.TensorSpec([None], tf.string),
        ]
    )
    def price(self, age, rooms, city):
        size = self.weights["rooms"] * tf.cast(rooms, tf.float32)
        return {"price": size * self.rents[city] - self.weights["age"] * age[:, 0]}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def visit(self, city):
        self.visits.insert(city, self.visits.lookup(city) + 1)
        return {"visits": self.visits.lookup(city), "city": city}


def main() -> None:
    model = Tabular()
    model.visit(["Oslo"])
    tf.saved_model.save(model, str(PATH), {"serving_default": model.price, "visit": model.visit})
    inputs = {
        "age": np.float32([[4], [np.nan], [10]]),
        "rooms": np.int64([1, 2, 3]),
        "city": np.array(["Zürich", "Oslo", "Rome"]),
    }
    np.savez(PATH.with_suffix(".npz"), **inputs, **model.price(**inputs))


if __name__ == "__main__":
    main()
