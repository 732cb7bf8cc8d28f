import threading
from concurrent.futures import ThreadPoolExecutor


def in_sixteen_threads(work):
    """`work(number)` in each, all starting together."""
    together = threading.Barrier(16, timeout=120)

    def start(number):
        together.wait()
        return work(number)

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(start, range(16)))
