"""Hidden layers, kernels and feature maps."""

from stable_elm._numerics.scaling import Scaling
from stable_elm.models.kernels.auto import AutoKernel, AutoLayer, Component
from stable_elm.models.kernels.correlation import CorrelationKernel, QuadraticFeatures
from stable_elm.models.kernels.gaussian import GaussianKernel
from stable_elm.models.kernels.nystrom import InducingFeatures
from stable_elm.models.kernels.radial import RadialKernel
from stable_elm.models.kernels.similarity import SimilarityKernel
from stable_elm.models.kernels.trend import Trend
from stable_elm.models.layers.autoencoders import DeepLayers
from stable_elm.models.layers.layer import Layer
from stable_elm.models.layers.steps import Steps
from stable_elm.models.layers.warps import InputWarp
from stable_elm.persist.entries import (
    FLAG,
    MATRIX,
    NUMBER,
    PACKED,
    POSITIONS,
    TEXT,
    VECTOR,
    ListOf,
    Maybe,
    NameOrFunction,
    OneOf,
    Struct,
)

SCALING = Struct(Scaling, offset=VECTOR, scale=VECTOR)
LAYER = Struct(
    Layer,
    scaling=SCALING,
    weights=MATRIX,
    activation=NameOrFunction(),
    direct_links=FLAG,
    dtype=TEXT,
)
_CORRELATION = Struct(CorrelationKernel, layer=LAYER, flatness=NUMBER)
STEPS = Struct(Steps, inputs=POSITIONS, places=VECTOR, widths=VECTOR, heights=VECTOR, lifts=VECTOR)
_COMPONENT = Struct(
    Component,
    weights=MATRIX,
    biases=VECTOR,
    height=NUMBER,
    step_scales=VECTOR,
    sharpness=NUMBER,
    linear=NUMBER,
    quadratic=NUMBER,
    variance=NUMBER,
    smoothing=NUMBER,
    flatness=NUMBER,
)
INPUT_WARP = Struct(
    InputWarp, columns=POSITIONS, before=SCALING, after=SCALING, used=Maybe(POSITIONS)
)
AUTO_KERNEL = Struct(
    lambda trend, **parts: AutoKernel(AutoLayer(**parts), trend),
    warp=("layer.warp", INPUT_WARP),
    steps=("layer.steps", STEPS),
    components=("layer.components", ListOf(_COMPONENT)),
    trend=Maybe(Struct(Trend, scaling=SCALING, deviations=VECTOR, reach=("half_width", NUMBER))),
)


KERNEL = OneOf(
    {
        "correlation": (CorrelationKernel, _CORRELATION),
        "similarity": (
            SimilarityKernel,
            Struct(SimilarityKernel, layer=LAYER, similarity=NameOrFunction()),
        ),
        "radial": (RadialKernel, Struct(RadialKernel, layer=LAYER, length=NUMBER, centre=VECTOR)),
        "gaussian": (
            GaussianKernel,
            Struct(GaussianKernel, scaling=SCALING, centre=VECTOR, gamma=NUMBER),
        ),
        "auto": (AutoKernel, AUTO_KERNEL),
    },
)
_INDUCING = Struct(
    lambda stored_whitener, **parts: InducingFeatures(known_whitener=stored_whitener, **parts),
    kernel=KERNEL,
    basis=PACKED,
    whitener=("stored_whitener", Maybe(PACKED)),
)
FEATURES = OneOf(
    {
        "layer": (Layer, LAYER),
        "quadratic": (QuadraticFeatures, Struct(QuadraticFeatures, kernel=_CORRELATION)),
        "deep": (DeepLayers, Struct(DeepLayers, random=LAYER, stack=ListOf(LAYER))),
        "inducing": (InducingFeatures, _INDUCING),
    },
)
