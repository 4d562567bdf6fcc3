"""Graph files as text, for tests that also run on a cuDNN that cannot build a graph to save."""

import json

from tests.graphs import strides_for


def _tensor(uid, dims, data_type):
    return {
        "data_type": f"CUDNN_DATA_{data_type}",
        "dimensions": dims,
        "strides": strides_for(dims, channels_last=True),
        "unique_id": ord(uid),
        "byte_alignment": 16,
    }


def _text(operation, data_type, **dims):
    tensors = {uid: _tensor(uid, each, data_type) for uid, each in dims.items()}
    operations = [operation | {uid: uid for uid in dims}]
    return json.dumps(
        {"format": "cudnnfe graph", "version": 1, "tensors": tensors, "operations": operations}
    )


_CONVOLUTION = {
    "operation": "CONVOLUTION_FORWARD",
    "conv": {
        "comp_type": "CUDNN_DATA_FLOAT",
        "conv_mode": "CUDNN_CROSS_CORRELATION",
        "spatial_dims": 2,
        "pre_paddings": [0, 0],
        "post_paddings": [0, 0],
        "dilations": [1, 1],
        "filter_strides": [1, 1],
    },
    "alpha": 1.0,
    "beta": 0.0,
}
_SIGMOID = {
    "operation": "POINTWISE",
    "pw": {"mode": "CUDNN_POINTWISE_SIGMOID_FWD", "math_prec": "CUDNN_DATA_FLOAT"},
    "alpha1": 1.0,
    "alpha2": 1.0,
}
CONVOLUTION = _text(_CONVOLUTION, "HALF", x=[4, 16, 8, 8], w=[32, 16, 3, 3], y=[4, 32, 6, 6])
SIGMOID = _text(_SIGMOID, "FLOAT", x=[4, 16, 8, 8], y=[4, 16, 8, 8])
