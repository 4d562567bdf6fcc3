"""With NVIDIA's driver, each of these fusions crashed some cuDNN's heuristics or its kernel."""

import pytest

import cudnnfe as fe
from tests.frontend.scripting.scripts import for_target, script
from tests.graphs import FLOAT, HALF, Mode, graph_of, pointwise, tensor
from tests.operation_kinds import IMAGE, POOLED, empty_builder, example_ports, image, operation

ROWS = [64, 128, 1, 1]


def norm_then_backward_mode():
    s = fe.Sketch()
    x, scale, bias = s.input("x", ROWS), *(s.input(each, [1, *ROWS[1:]]) for each in "sb")
    normalized = s.norm_training(fe.CUDNN_LAYER_NORM, x, scale, bias)
    s.output("m", normalized.mean), s.output("i", normalized.inv_variance)
    s.output("y", s.gelu(normalized.y))
    norm, _ = s.build().getOps()
    ports = {"setxDesc": norm.getOutputTensor(), "setbDesc": None, "setyDesc": None}
    ports |= {"setdyDesc": tensor("d", ROWS), "setdxDesc": tensor("e", ROWS)}
    descriptor = fe.PointWiseDescBuilder().setMode(Mode.GELU_BWD).build()
    return [norm, operation("POINTWISE", **ports, setpwDesc=descriptor)]


def add_then_backward_norm():
    total = tensor("v", ROWS, virtual=True)
    row, column = [1, 128, 1, 1], [64, 1, 1, 1]
    norm = operation(
        "NORM_BACKWARD",
        setNormalizationMode=fe.NormMode_t.LAYER_NORM,
        setxDesc=total,
        setdyDesc=tensor("Y", ROWS),
        setdxDesc=tensor("X", ROWS),
        setScale=tensor(1, row),
        setSavedMeanAndInvVar=(tensor(2, column), tensor(3, column)),
        setDScaleAndDBias=(tensor(4, row), tensor(5, row)),
    )
    return [pointwise(Mode.ADD, tensor("a", ROWS), total, tensor("b", ROWS)), norm]


def pooling_then_genstats():
    pooled = tensor("y", POOLED, HALF, virtual=True)
    return [operation("RESAMPLE_FWD", setyDesc=pooled), operation("GEN_STATS", setxDesc=pooled)]


def sums_in_an_epilogue():
    dx, sums = (tensor(*each, FLOAT, virtual=True) for each in [("x", IMAGE), ("s", [1, 16, 1, 1])])
    return [
        operation("CONVOLUTION_BACKWARD_DATA", setdxDesc=dx),
        operation("GEN_STATS", setxDesc=image("i"), setSumDesc=sums),
        pointwise(Mode.MIN, dx, image("o"), sums),
    ]


def backward_weights_with_a_port_left_out():
    return [
        empty_builder(kind := "BN_BWD_WEIGHTS")
        .set(**example_ports(kind) | {"eq_bias": None})
        .build()
    ]


@pytest.fixture(
    params=[
        pytest.param(norm_then_backward_mode, marks=pytest.mark.cudnn(">=9.14,<9.23")),
        pytest.param(add_then_backward_norm, marks=pytest.mark.cudnn(">=9.14,<9.29")),
        pooling_then_genstats,
        sums_in_an_epilogue,
        pytest.param(backward_weights_with_a_port_left_out, marks=pytest.mark.cudnn(">=9.24")),
    ]
)
def graph(request, cudnn_target):
    return graph_of(*request.param(), target=cudnn_target)


def test_the_heuristics_offer_nothing(graph):
    heuristics = fe.EngineHeuristicsBuilder().setOperationGraph(graph).build()
    assert (heuristics.getEngineConfigCount(), heuristics.getEngineConfig(3)) == (0, [])


def test_each_other_way_to_an_engine_says_why_not(graph, cudnn_target):
    mode = {"mode": fe.CUDNN_HEUR_MODE_A}
    device = {} if isinstance(cudnn_target, fe.Handle) else for_target(cudnn_target)
    for ask in (
        lambda: fe.build_plan(graph),
        fe.EngineBuilder().setOperationGraph(graph).setGlobalEngineIdx(0).build,
        lambda: script("ENGINE", operation_graph=graph, global_index=0, **device),
        lambda: script("ENGINEHEUR", operation_graph=graph, **mode, **device),
    ):
        with pytest.raises(fe.NotSupportedError, match=r"this cuDNN (can crash|crashes|would run)"):
            ask()


def test_explain_is_sure_even_with_no_driver(graph):
    why = fe.explain(graph)
    assert why.supported is False
    assert any("this cuDNN" in reason for reason in why.reasons)


@pytest.mark.cudnn(">=9.21")
def test_a_virtual_tensor_that_nothing_writes_reaches_no_engine(cudnn_target):
    add = pointwise(Mode.ADD, image("x"), image("y"), tensor("b", IMAGE, HALF, virtual=True))
    graph = graph_of(add, target=cudnn_target)
    heuristics = fe.EngineHeuristicsBuilder().setOperationGraph(graph).build()
    assert (heuristics.getEngineConfigCount(), heuristics.getEngineConfig(3)) == (0, [])
    mode = {"mode": fe.CUDNN_HEUR_MODE_A}
    device = {} if isinstance(cudnn_target, fe.Handle) else for_target(cudnn_target)
    for ask in (
        fe.EngineBuilder().setOperationGraph(graph).setGlobalEngineIdx(0).build,
        lambda: script("ENGINE", operation_graph=graph, global_index=0, **device),
        lambda: script("ENGINEHEUR", operation_graph=graph, **mode, **device),
    ):
        with pytest.raises(fe.NotSupportedError, match="this cuDNN can crash"):
            ask()
    with pytest.raises(fe.NotSupportedError, match="which nothing produces"):
        fe.build_plan(graph)
    why = fe.explain(graph)
    assert why.supported is False
    assert any("which nothing produces" in reason for reason in why.reasons)


@pytest.mark.cudnn(">=9.19")
def test_a_scripted_graph_that_no_builder_could_make_still_reaches_the_heuristics(cudnn_target):
    mode = script("POINTWISE", mode=fe.CUDNN_POINTWISE_ATAN2, math_prec=fe.CUDNN_DATA_FLOAT)
    tensors = {f"{uid}desc": image(uid) for uid in "xby"}
    operations = [script("OPERATION_POINTWISE", pw_descriptor=mode, **tensors)]
    on_gpu = for_target(cudnn_target) if isinstance(cudnn_target, fe.Handle) else {}
    graph = script("OPERATIONGRAPH", ops=operations, **on_gpu)
    device = {} if on_gpu else for_target(cudnn_target)
    heuristics = script("ENGINEHEUR", operation_graph=graph, mode=fe.CUDNN_HEUR_MODE_A, **device)
    assert heuristics.get(fe.CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH) is graph


def test_a_scripted_graph_is_kept_from_the_engines_too(graph):
    scripted = script("OPERATIONGRAPH", ops=graph.getOps())
    with pytest.raises(fe.NotSupportedError, match="this cuDNN"):
        script("ENGINEHEUR", operation_graph=scripted, mode=fe.CUDNN_HEUR_MODE_A)


@pytest.mark.cudnn(">=9,<9.10.1")
@pytest.mark.skipif(fe.device_count() > 0, reason="is about machines with no GPU")
def test_with_neither_gpu_nor_profiles_no_engine_is_asked():
    graph = graph_of(operation("CONVOLUTION_FORWARD"))
    fallback = fe.EngineFallbackListBuilder().setOperationGraph(graph).build()
    assert fallback.getFallbackList() == []
    with pytest.raises(fe.NotSupportedError, match="can crash with no GPU"):
        fe.EngineBuilder().setOperationGraph(graph).setGlobalEngineIdx(0).build()


@pytest.mark.cudnn(">=9.0")
@pytest.mark.parametrize("tag", ["ADD_", "ADD_ADD_", "MUL_", "MUL_ADD_", "MUL_ADD_ADD_"])
def test_a_graph_that_stores_nothing_is_refused_where_it_hangs(tag):
    values = [tensor(uid, ROWS, virtual=uid > 1) for uid in (1, 2, 3, 4)]
    operations = [
        pointwise(Mode[mode], values[i], values[i + 1], tensor("b", ROWS))
        for i, mode in enumerate(tag.split("_")[:-1])
    ]
    if fe.cudnnGetVersion() < 90500:
        with pytest.raises(fe.NotSupportedError, match="stores nothing"):
            graph_of(*operations)
    else:
        assert graph_of(*operations).getTag() == tag
