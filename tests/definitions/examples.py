"""Ten definitions, each with a kernel that takes a way to sum, and a fault to make."""

from pathlib import Path
from textwrap import dedent

import ml_dtypes
import numpy as np

DOCS = Path(__file__).parents[2] / "docs/examples"
ORDERS = ("in turn", "in lanes")
NARROW = "narrow sums"
_OWN = {
    "attention": """
        def inputs(tokens=48, size=32):
            return dict.fromkeys("qkv", (tokens, size))

        def reference(q, k, v):
            back = np.subtract.outer(np.arange(len(q)), np.arange(len(q)))
            scores = np.where((back >= 0) & (back < 16), q @ k.T / q.shape[1] ** 0.5, -np.inf)
            weights = np.exp(scores - scores.max(-1, keepdims=True))
            return weights / weights.sum(-1, keepdims=True) @ v
    """,
    "embedding_bag": """
        def inputs(bags=32, bag=40, rows=500, width=48):
            return {"table": (rows, width), "ids": np.random.randint(0, rows, (bags, bag))}

        def reference(table, ids):
            return table[ids].mean(1)
    """,
    "cross_entropy": """
        def inputs(rows=24, classes=300):
            return {"logits": (rows, classes), "labels": np.random.randint(0, classes, rows)}

        def reference(logits, labels):
            losses = np.logaddexp.reduce(logits, 1) - logits[np.arange(len(labels)), labels]
            return losses, losses.mean()
    """,
    "causal_conv": """
        def inputs(channels=24, steps=100, taps=8):
            return {"x": (channels, steps), "taps": (channels, taps)}

        def reference(x, taps):
            y = np.stack([np.convolve(a, b)[: len(a)] for a, b in zip(x, taps)])
            return y / (1 + np.exp(-y))
    """,
    "norm_to_int8": """
        def inputs(rows=32, width=512):
            return {"x": (rows, width), "step": 0.03}

        def reference(x, step):
            size = np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)
            return {"codes": np.rint(x / size / step).clip(-127, 127).astype("i1"), "size": size}
    """,
    "router": """
        def inputs(tokens=64, width=128, experts=8):
            return {"x": (tokens, width), "w": (width, experts)}

        def reference(x, w):
            scores = x @ w
            return {"expert": scores.argmax(-1), "score": scores.max(-1)}
    """,
    "column_moments": """
        def inputs(rows=600, columns=40):
            return {"x": np.random.normal(20, 1, (rows, columns))}

        def reference(x):
            return {"mean": x.mean(0), "variance": x.var(0)}
    """,
}
FAULTS = {
    "add_rmsnorm": ("a dropped term", "another epsilon"),
    "swiglu": ("a dropped term", "a rough sigmoid"),
    "scan": ("a state lost between chunks", "the last step left out"),
    "attention": ("a wider window", "no maximum"),
    "embedding_bag": ("a dropped term", "the last row clamped"),
    "cross_entropy": ("a dropped term", "no maximum"),
    "causal_conv": ("a dropped term", "a repeated edge"),
    "norm_to_int8": ("a dropped term", "truncation"),
    "router": ("a dropped term", "the last expert left out"),
    "column_moments": ("a dropped term", "n - 1"),
}


def definition(name):
    if name in _OWN:
        return "import numpy as np\n" + dedent(_OWN[name])
    return (DOCS / f"{name}.py").read_text()


def plugin(name, way):
    return (
        f"import sys; sys.path.insert(0, {str(DOCS.parents[1])!r})\n"
        "from tests.definitions.examples import Kernel\n"
        "def run(problem, **tensors):\n"
        f"    return Kernel({way!r}, problem.dt).{name}(**tensors)\n"
    )


class Kernel:
    def __init__(self, way, dtype):
        self.way, self._narrow = way, np.float16 if dtype == "f32" else ml_dtypes.bfloat16

    def kept(self, values):
        return values.astype(self._narrow).astype("f4") if self.way == NARROW else values

    def total(self, terms, may_drop=True):
        """Along the last axis."""
        if self.way == "a dropped term" and may_drop:
            terms = terms[..., :-1]
        if self.way == "in lanes":
            lanes = [terms[..., lane::8][..., ::-1] for lane in range(min(8, terms.shape[-1]))]
            terms = np.stack([each.cumsum(-1)[..., -1] for each in lanes], -1)
        elif self.way == NARROW:
            terms = terms.astype(self._narrow)
        return terms.cumsum(-1)[..., -1].astype("f4")

    def product(self, a, b):
        return self.total(a[:, None] * b.T)

    def add_rmsnorm(self, x, residual, gain):
        h, epsilon = x + residual, 1e-6 if self.way == "another epsilon" else 1e-5
        return h * (1 / np.sqrt(self.total(h * h) / h.shape[1] + epsilon))[:, None] * gain

    def swiglu(self, x, gate, up):
        a = self.product(x, gate)
        scale = 1.005 if self.way == "a rough sigmoid" else 1
        return a * (0.5 + 0.5 * np.tanh(a * scale / 2)) * self.product(x, up)

    def scan(self, x, decay):
        states, decay = x.copy(), decay.copy()
        if self.way == "a state lost between chunks":
            decay[128::128] = 0
        if self.way == "in lanes":
            for shift in (1 << n for n in range(len(x).bit_length())):
                states[shift:] += decay[shift:] * states[:-shift]
                decay[shift:] = decay[shift:] * decay[:-shift]
        else:
            for step in range(1, len(x)):
                states[step] = self.kept(states[step] + decay[step] * states[step - 1])
        return {"states": states, "last": states[-1 - (self.way == "the last step left out")]}

    def attention(self, q, k, v):
        back = np.subtract.outer(np.arange(len(q)), np.arange(len(q)))
        is_seen = (back >= 0) & (back < 16 + (self.way == "a wider window"))
        scores = np.where(is_seen, self.product(q * q.shape[1] ** -0.5, k.T), -np.inf)
        weights = np.exp(scores - scores.max(-1, keepdims=True) * (self.way != "no maximum"))
        return self.product(weights, v) / self.total(weights)[:, None]

    def embedding_bag(self, table, ids):
        rows = np.minimum(ids, len(table) - 1 - (self.way == "the last row clamped"))
        return self.total(table[rows].swapaxes(1, 2)) * (1 / ids.shape[1])

    def cross_entropy(self, logits, labels):
        shifted = logits - logits.max(-1, keepdims=True) * (self.way != "no maximum")
        losses = np.log(self.total(np.exp(shifted))) - shifted[np.arange(len(labels)), labels]
        return losses, self.total(losses, may_drop=False) / len(losses)

    def causal_conv(self, x, taps):
        edge = "edge" if self.way == "a repeated edge" else "constant"
        padded = np.pad(x, ((0, 0), (taps.shape[1] - 1, 0)), edge)
        windows = np.lib.stride_tricks.sliding_window_view(padded, taps.shape[1], 1)
        y = self.total(windows * taps[:, None, ::-1])
        return y / (1 + np.exp(-y))

    def norm_to_int8(self, x):
        size = np.sqrt(self.total(x * x) / x.shape[1] + 1e-6)[:, None]
        codes = (np.trunc if self.way == "truncation" else np.rint)(x * (1 / (size * 0.03)))
        return {"codes": codes.clip(-127, 127), "size": size}

    def router(self, x, w):
        scores = self.product(x, w[:, :-1] if self.way == "the last expert left out" else w)
        return {"expert": scores.argmax(-1), "score": scores.max(-1)}

    def column_moments(self, x):
        mean = self.total(x.T) / len(x)
        squares = self.total(np.square(x - mean).T)
        return {"mean": mean, "variance": squares / (len(x) - (self.way == "n - 1"))}
