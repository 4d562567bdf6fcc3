// The graph API, as its users write it.
#include <catch2/catch_test_macros.hpp>
#include <cudnn_frontend.h>

namespace fe = cudnn_frontend;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;
enum Uid { LEFT = 1 };

auto product(int64_t k) {
    fe::graph::Graph graph;
    graph.set_io_data_type(fe::DataType_t::HALF)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    auto left = fe::graph::Tensor_attributes().set_dim({2, 32, 64}).set_stride({2048, 64, 1});
    auto right = left;
    right.set_dim({2, k, 16}).set_stride({{k * 16, 16, 1}});
    Tensor a = graph.tensor(left.set_uid(LEFT)), b = graph.tensor(right.set_uid(2));
    auto c = graph.matmul(a, b, fe::graph::Matmul_attributes());
    c->set_output(true).set_uid(3);
    return std::make_tuple(graph, a, b, c);
}

TEST_CASE("A product") {
    cudnnHandle_t handle;
    REQUIRE(cudnnCreate(&handle) == CUDNN_STATUS_SUCCESS);
    auto [graph, a, b, c] = product(64);
    REQUIRE(graph.build(handle, {fe::HeurMode_t::A}).is_good());
    REQUIRE(c->get_dim() == std::vector<int64_t>{2, 32, 16});

    fe::graph::Tensor_attributes found;
    REQUIRE(graph.query_tensor_attributes_of_uid(1, found).is_good());
    REQUIRE(found.get_dim()[2] == 64);

    int64_t size = -1;
    REQUIRE(graph.get_workspace_size(size).is_good());
    REQUIRE(size >= 0);
    void* workspace;
    cudaMalloc(&workspace, size);
    std::unordered_map<Tensor, void*> pack = {{a, nullptr}, {b, nullptr}, {c, nullptr}};
    for (auto& [tensor, address] : pack) cudaMalloc(&address, tensor->get_volume() * 2);
    REQUIRE(graph.execute(handle, pack, workspace).is_good());
}

std::string incomplete() {
    fe::graph::Graph graph;
    auto x = graph.tensor(fe::graph::Tensor_attributes().set_name("shapeless"));
    graph.pointwise(x, fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::ABS));
    auto status = graph.validate();
    return status == fe::error_code_t::ATTRIBUTE_NOT_SET ? status.get_message() : "";
}

TEST_CASE("Too early") { REQUIRE(fe::graph::Graph().check_support().is_good()); }

std::vector<fe::DataType_t> scalars() {
    fe::graph::Graph graph;
    std::optional<Tensor> last = Tensor();
    if (last.has_value()) last = graph.tensor(1.0);
    return {graph.tensor(1.f)->get_data_type(), graph.tensor(int64_t(1))->get_data_type(),
            last.value()->get_data_type()};
}

int64_t size_of_no_plan() { return fe::graph::Graph().get_workspace_size_plan_at_index(0); }
