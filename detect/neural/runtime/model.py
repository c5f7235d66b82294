"""A checkpoint's folder as something that runs: its weights, its tokenizer, and its graphs."""

import functools
import hashlib
import platform
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
from safetensors import safe_open

from sightdb.detect.arrays import AnyDtype, Float32s, Pixels, UInt8s
from sightdb.detect.neural.runtime import cache, sessions
from sightdb.detect.neural.runtime.config import read_config, require_tokenizer
from sightdb.detect.neural.runtime.tokenizer import Tokenizer
from sightdb.errors import SightdbError

Precision = Literal["int8", "float32"]

_GPU_BATCH = 16
_GRAPH_SOURCES = ("graph.py", "transformer.py", "towers.py")


class Model:
    """Whatever is made from the weights is cached under their digest. Several threads may use one."""

    def __init__(self, folder: Path, digest: str) -> None:
        self.folder, self.config = folder, read_config(folder)
        require_tokenizer(folder)
        # A graph is built again after any change to its inputs, including the code that writes it.
        sources = [Path(__file__).with_name(name).read_text() for name in _GRAPH_SOURCES]
        recipe = repr([self.config, sessions.VERSION, platform.machine(), sources])
        self._cache = cache.cache_root() / "graphs" / f"{digest[:16]}-{_short_hash(recipe)}"

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.folder, self.config.text.max_position_embeddings)

    def weights(self, name: str) -> Float32s:
        for path in sorted(self.folder.glob("*.safetensors")):
            with safe_open(path, "numpy") as file:
                if name in file.keys():  # noqa: SIM118 - It is no mapping.
                    if file.get_slice(name).get_dtype() == "BF16":
                        import ml_dtypes  # noqa: F401 - This teaches NumPy the type.
                    return np.asarray(file.get_tensor(name), np.float32)
        raise SightdbError(f"cannot load the checkpoint in {self.folder}: it lacks weights such as {name}")

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Blame the checkpoint for the libraries' errors, as when its weights contradict config.json."""
        try:
            yield
        except MemoryError, OSError, SightdbError:
            raise
        except Exception as error:  # They have no narrower class in common.
            cause = str(error).partition("\n")[0]
            raise SightdbError(f"cannot load the checkpoint in {self.folder}: {cause}") from None

    def cached_arrays(self, key: str, compute: Callable[[], Iterable[AnyDtype]]) -> list[AnyDtype]:
        """Return what `compute` gave for this key, in whichever process asked first."""
        entry = cache.built(self._cache / _short_hash(key), lambda new: np.savez(new / "arrays", *compute()))
        with np.load(entry / "arrays.npz") as arrays:
            return [*arrays.values()]

    def graph(self, name: str, precision: Precision) -> Path:
        """Return the file of one of `towers.BUILDERS`, which is built if need be."""
        build = functools.partial(self._build, name, precision)
        return cache.built(self._cache / f"{name}-{precision}", build) / "graph.onnx"

    def patches(self, picture: Pixels, rows: int, columns: int) -> UInt8s:
        """Resize a picture to a grid of patches, and return a row for each, row by row."""
        side = self.config.vision.patch_size
        inputs = {"picture": picture[None], "size": np.array([rows, columns]) * side}
        (resized,) = self._resizer.run(None, inputs)
        return np.reshape(resized.reshape(rows, side, columns, -1).swapaxes(1, 2), (rows * columns, -1))

    @functools.cached_property
    def _resizer(self) -> sessions.Session:
        return sessions.on_cpu(self.graph("resize", "float32"), prepacked=False)

    def _build(self, name: str, precision: Precision, entry: Path) -> None:
        from sightdb.detect.neural.runtime import graph, towers  # onnx is slow to import.

        builder = graph.Graph(self.weights, int8=precision == "int8")
        with self.naming_faults():
            outputs = towers.BUILDERS[name](builder, self.config)
            if precision == "float32":
                builder.save(entry / "graph.onnx", outputs)
                return
            with TemporaryDirectory(dir=entry) as scratch:
                builder.save(Path(scratch, "graph.onnx"), outputs)
                sessions.prepack(Path(scratch, "graph.onnx"), entry / "graph.onnx")


class Tower:
    """A model's vision or text graph. It is built at once, and loaded when it first runs.

    It runs in float32 on a GPU that answers the first input as the CPU does, and otherwise on the CPU in the
    given precision.
    """

    def __init__(self, model: Model, name: str, precision: Precision) -> None:
        self._model, self._name, self._precision = model, name, precision
        self._session: sessions.Session | None = None
        self._opening = threading.Lock()
        self.batch_size = 1
        """How many pictures to give it at once. On a CPU, more than one only overflow the cache."""
        model.graph(name, precision)

    def run(self, inputs: sessions.Inputs) -> list[Float32s]:
        with self._model.naming_faults():
            with self._opening:
                self._session = self._session or self._open(inputs)
            return [*self._session.run(None, inputs)]

    def _open(self, probe: sessions.Inputs) -> sessions.Session:
        if sessions.has_cuda() and (gpu := sessions.on_gpu(self._model.graph(self._name, "float32"), probe)):
            self.batch_size = _GPU_BATCH
            return gpu
        return sessions.on_cpu(self._model.graph(self._name, self._precision), self._precision == "int8")


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
