"""CPU time of one exact step in NumPy, hmmlearn and JAX, to set beside `cargo bench --bench filter -- exact`.

Each peer is given its likelihood tables free, while onset builds its own from the readings' ratios.
Needs `pip install numpy hmmlearn jax`.
"""

import time
from collections.abc import Callable
from functools import reduce
from typing import Any

import jax  # type: ignore[import-not-found]
import numpy as np
from hmmlearn import _hmmc  # type: ignore[import-untyped]
from numpy.typing import NDArray

Array = NDArray[np.float64]
Run = Callable[[], object]

ROUNDS = 5
NODE = np.array([[0.999, 0.001], [0.0, 1.0]])
# Ageing this many nodes with one small dense matrix is faster in NumPy and JAX than one node at a time.
NODES_PER_MATRIX = 5


def ageing(nodes: int) -> Array:
    """The transition matrix of independent nodes."""
    return reduce(np.kron, [NODE] * nodes)


def ageing_in_parts(nodes: int) -> list[Array]:
    """Matrices whose Kronecker product is `ageing(nodes)`."""
    parts = -(-nodes // NODES_PER_MATRIX)
    return [ageing((nodes + part) // parts) for part in range(parts)]


def bits(nodes: int) -> Array:
    """Row `z` says which nodes have changed in state `z`."""
    return np.array([[state >> node & 1 for node in range(nodes)] for state in range(2**nodes)], dtype=np.float64)


def likelihoods(nodes: int) -> Array:
    """Two tables that undo each other, so that no state underflows however long they alternate."""
    table = np.random.default_rng(0).uniform(0.5, 1.5, 2**nodes)
    return np.stack([table, 1 / table])


def step(q: Any, theta: Any, parts: list[Array], halves: tuple[Array, Array]) -> tuple[Any, Any]:
    """The next posterior and its marginals, on NumPy's arrays or JAX's."""
    for part in parts:
        q = (q.reshape(len(part), -1).T @ part).reshape(-1)
    q *= theta
    q *= 1 / q.sum()
    square = q.reshape(len(halves[1]), len(halves[0]))
    return q, (square.sum(axis=0) @ halves[0], square.sum(axis=1) @ halves[1])


def with_numpy(nodes: int, steps: int) -> Run:
    """A loop in Python."""
    thetas, parts, halves = likelihoods(nodes), ageing_in_parts(nodes), (bits(nodes // 2), bits(nodes - nodes // 2))

    def run() -> None:
        q = np.full(2**nodes, 0.5**nodes)
        for n in range(steps):
            q, _ = step(q, thetas[n % 2], parts, halves)

    return run


def with_jax(nodes: int, steps: int) -> Run:
    """One compiled scan over all the steps."""
    thetas, parts = jax.numpy.asarray(likelihoods(nodes)), ageing_in_parts(nodes)
    halves = bits(nodes // 2), bits(nodes - nodes // 2)

    def scan(start: Any) -> Any:
        return jax.lax.scan(lambda q, n: step(q, thetas[n % 2], parts, halves), start, np.arange(steps))

    compiled = jax.jit(scan)
    return lambda: jax.block_until_ready(compiled(np.full(2**nodes, 0.5**nodes)))


def with_hmmlearn(nodes: int, steps: int) -> Run:
    """Its compiled forward pass, called once for all the steps."""
    thetas, matrix, changed = np.tile(likelihoods(nodes), (steps // 2, 1)), ageing(nodes), bits(nodes)
    return lambda: _hmmc.forward_scaling(np.full(2**nodes, 0.5**nodes), matrix, thetas)[1] @ changed


def cpu_seconds(run: Run) -> float:
    """The time of one call, on all threads."""
    start = time.process_time()
    run()
    return time.process_time() - start


def main() -> None:
    """Print the best of a few rounds for each peer and size."""
    jax.config.update("jax_enable_x64", True)
    for nodes, steps in [(4, 20_000), (8, 2000), (14, 500), (17, 60), (20, 10)]:
        peers = {"NumPy": with_numpy, "JAX": with_jax} | ({"hmmlearn": with_hmmlearn} if nodes <= 8 else {})
        for name, peer in peers.items():
            run = peer(nodes, steps)
            best = min(cpu_seconds(run) for _ in range(ROUNDS))
            print(f"{name:9} {nodes:2} nodes {best / steps * 1e6:12.3f} µs of CPU a step")


if __name__ == "__main__":
    main()
