"""Opens ONNX Runtime's sessions. No other module imports it, so that its telemetry is always off."""

import importlib.metadata
import logging
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from sightdb.cores import available_cores
from sightdb.detect.arrays import AnyDtype

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read once, as the library loads.

import onnxruntime

onnxruntime.disable_telemetry_events()  # In case the program had loaded it already.

log = logging.getLogger(__name__)

type Session = onnxruntime.InferenceSession
Inputs = dict[str, AnyDtype]
VERSION: str = onnxruntime.__version__

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_GPU_TOLERANCE = 0.02
"""Of an output's norm. CUDA multiplies in TF32, with ten bits of mantissa."""


def prepack(source: Path, target: Path) -> None:
    """Save a graph with its weights already in the order that this processor's kernels read.

    A session maps such weights from their file, so all the processes on a machine share one copy.
    """
    options = _options(
        optimized_model_external_initializers_file_name=f"{target.stem}.weights",
        save_external_prepacked_constant_initializers="1",
    )
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, [_CPU])


def on_cpu(path: Path, prepacked: bool) -> Session:
    """Weights that were not saved prepacked stay as they are mapped, since packing would copy them."""
    return onnxruntime.InferenceSession(path, _options(disable_prepacking=str(int(not prepacked))), [_CPU])


def has_cuda() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return False
    if _CUDA in onnxruntime.get_available_providers():
        return True
    with suppress(importlib.metadata.PackageNotFoundError):
        importlib.metadata.version("onnxruntime-gpu")
        log.warning(
            "Running on the CPU, since onnxruntime has overwritten onnxruntime-gpu. To use the GPU, run: "
            "pip install --force-reinstall --no-deps onnxruntime-gpu"
        )
    return False


def on_gpu(path: Path, probe: Inputs) -> Session | None:
    """Return a CUDA session if it answers `probe` as the CPU does. Otherwise say why not."""
    try:
        session = _open_cuda(path)
        answers = zip(session.run(None, probe), on_cpu(path, False).run(None, probe), strict=True)
        if all(np.linalg.norm(gpu - cpu) <= _GPU_TOLERANCE * np.linalg.norm(cpu) for gpu, cpu in answers):
            return session
        cause = "its answer differs from the CPU's"
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        cause = str(error).partition("\n")[0]
    log.warning("Running on the CPU, since the GPU failed its check: %s", cause)
    return None


def _open_cuda(path: Path) -> Session:
    onnxruntime.preload_dlls()  # Finds the CUDA libraries that pip installed.
    session = onnxruntime.InferenceSession(path, _options(), [_CUDA, _CPU], enable_fallback=False)
    if _CUDA not in session.get_providers():
        raise RuntimeError("CUDA did not start")
    return session


def _options(**entries: str) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # It would print the errors that it also raises.
    # Dask sets this variable to 1 in its workers.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() and int(threads) else available_cores()
    options.enable_mem_pattern = False  # It would plan a buffer for each shape of picture.
    for key, value in {"intra_op.allow_spinning": "0", **entries}.items():
        options.add_session_config_entry(f"session.{key}", value)
    return options
