"""Reads the star models that voc-release5 saves as MATLAB files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from sightdb.detect.arrays import Float64s
from sightdb.detect.calibration import diagnose
from sightdb.detect.dpm import background
from sightdb.detect.dpm.cells import PART_CELLS, ROOT_CELL_PX, mirror
from sightdb.detect.dpm.model import Component
from sightdb.detect.dpm.quantise import check_component, quantise
from sightdb.detect.kernels.channels import CHANNELS
from sightdb.detect.recipe import PRIOR
from sightdb.errors import UnreadableFileError
from sightdb.store.catalog.registry import NewModel
from sightdb.text import as_text

_WANTED = "sightdb imports voc-release5 star models (.mat)"
_RIGID_COST = 100  # voc-release5 fixes a root with a deformation cost of 1000.


class _OtherKindError(Exception):
    """The file holds a model that sightdb cannot search; the message names its kind."""


def read_model(path: Path) -> tuple[str, list[Component]]:
    """Return a model's class name and its components, each mirrored pair as one."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise UnreadableFileError(path, str(error.strerror)) from None
    with file:
        try:
            saved = scipy.io.loadmat(file, squeeze_me=True, struct_as_record=False)
        except NotImplementedError:
            raise UnreadableFileError(path, "this is a MATLAB 7.3 file; save it again with -v7") from None
        except Exception as error:  # SciPy has no one type for a file that is cut off or of another format.
            raise UnreadableFileError(path, f"not a readable MATLAB file ({error}); {_WANTED}") from None
    try:
        model = _star_model(saved)
        components = [_component(model, rule) for rule in _rules(model, model.start)]
        for component in components:
            check_component(component)
        name = getattr(model, "class", None)
    except _OtherKindError as kind:
        raise UnreadableFileError(path, f"this is {kind}; {_WANTED}") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise UnreadableFileError(path, f"the model cannot be used: {error}") from None
    return name if isinstance(name, str) else path.stem, _pair_mirrors(components)


def _star_model(saved: dict[str, Any]) -> Any:
    model = saved.get("model")
    if "csc_model" in saved or hasattr(model, "cascade"):
        raise _OtherKindError("a cascade model")
    if hasattr(model, "rootfilters"):
        raise _OtherKindError("a model of voc-release3 or older")
    if model is None or not hasattr(model, "rules"):
        raise _OtherKindError("a MATLAB file with no `model` of parts in it")
    if not hasattr(model, "blocks"):
        raise _OtherKindError("a voc-release4 model")
    if model.type != "M" or not _rules(model, model.start):
        raise _OtherKindError("a grammar model")
    if (model.sbin, model.features.dim) != (ROOT_CELL_PX, CHANNELS):
        raise _OtherKindError(f"a model of {model.sbin}-pixel cells with {model.features.dim} channels")
    return model


def _rules(model: Any, symbol: int) -> list[Any]:
    return list(np.atleast_1d(model.rules[int(symbol) - 1]))


def _block(model: Any, owner: Any) -> Float64s:
    return np.array(model.blocks[int(owner.blocklabel) - 1].w, np.float64, ndmin=1)


def _bias(model: Any, rule: Any) -> Float64s:
    """Return what a rule adds in the octave of 4-pixel cells, in the next, and in any later one."""
    by_octave = _block(model, rule.loc)
    if model.features.extra_octave:  # Its entries start an octave finer than our pyramid does.
        by_octave = by_octave[[1, 2, 2]]
    return _block(model, rule.offset) * float(model.features.bias) + by_octave


def _filter(model: Any, symbol: int) -> tuple[Float64s, Float64s, Float64s]:
    """Follow a symbol's deformation rule to its filter: (weights, deformation costs, bias)."""
    rules = _rules(model, symbol)
    if len(rules) != 1 or rules[0].type != "D" or model.symbols[int(rules[0].rhs) - 1].type != "T":
        raise _OtherKindError("a grammar model")
    entry = np.atleast_1d(model.filters)[int(model.symbols[int(rules[0].rhs) - 1].filter) - 1]
    weights = _block(model, entry).reshape(*map(int, entry.size), CHANNELS, order="F")
    deformation = getattr(rules[0], "def")
    # The file's displacement is anchor less position, the opposite of ours.
    xx, x, yy, y = _block(model, deformation)
    costs = np.array([[yy, -y], [xx, x if deformation.flip else -x]])
    return mirror(weights) if entry.flip else weights, costs, _bias(model, rules[0])


def _component(model: Any, rule: Any) -> Component:
    (root, root_costs, root_bias), *parts = (_filter(model, symbol) for symbol in np.atleast_1d(rule.rhs))
    anchors = np.array(rule.anchor.tolist(), np.int64).reshape(-1, 3)
    if anchors[0].any() or (anchors[1:, 2] != 1).any() or np.any(rule.shiftwindow):
        raise _OtherKindError("a model whose parts are not one octave below a root")
    if root_costs[:, 0].min() < _RIGID_COST:
        raise _OtherKindError("a model with movable roots")
    for weights, _, _ in parts:
        if weights.shape[:2] != (PART_CELLS, PART_CELLS):
            raise _OtherKindError("a model with parts of {}x{} cells instead of 6x6".format(*weights.shape))
    bias = (_bias(model, rule) + root_bias)[1:] + sum(part_bias[:2] for _, _, part_bias in parts)
    return Component(
        shape_cells=(int(rule.detwindow[0]), int(rule.detwindow[1])),
        root=root,
        parts=np.array([weights for weights, _, _ in parts]).reshape(-1, PART_CELLS, PART_CELLS, CHANNELS),
        anchors_cells=anchors[1:, 1::-1],
        deformations=np.array([costs for _, costs, _ in parts]).reshape(-1, 2, 2),
        bias=(float(bias[0]), float(bias[1])),
        mirrored=False,
    )


def _pair_mirrors(components: list[Component]) -> list[Component]:
    paired: list[Component] = []
    for component in components:
        if paired and not paired[-1].mirrored and component.same_as(paired[-1].mirror_image()):
            paired[-1] = replace(paired[-1], mirrored=True)
        else:
            paired.append(component)
    return paired


def read_class(path: Path) -> NewModel:
    """Read a model file, and calibrate the model on background."""
    name, components = read_model(path)
    model = quantise([components])
    (calibration,) = background.calibrate(model, PRIOR)
    problem = diagnose(calibration, np.empty(0))
    return NewModel(name, model, calibration, background.METHOD, PRIOR, as_text(path.resolve()), flag=problem)
